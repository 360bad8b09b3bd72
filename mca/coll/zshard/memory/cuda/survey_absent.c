/* Takes the place of survey.c in a build without CUDA. */
#include "memory/cuda/survey.h"

const int zs_cuda_toolkit = 0;

void zs_cuda_survey(zs_cuda_survey_t *found)
{
    (void)found;
}
