#include "../../mpi/harness/harness.h"
