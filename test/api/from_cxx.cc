// A user's C++ program. Each rank prints a sum, or why zshard refused.
#include <zshard.h>

#include <cstdio>
#include <vector>

int main(int argc, char **argv)
{
    std::vector<float> gradient(100, 1.5F);
    MPIX_Zshard_reducer reducer = nullptr;
    MPI_Request request = MPI_REQUEST_NULL;
    int serves = 1;

    if (MPIX_Zshard_set_stream(MPIX_ZSHARD_NO_STREAM) == MPI_SUCCESS) {
        return 1;
    }
    MPI_Init(&argc, &argv);
    MPIX_Zshard_serves(MPI_COMM_WORLD, &serves);

    int error =
        MPIX_Zshard_reducer_create(1024, MPI_FLOAT, MPIX_ZSHARD_SUM, MPI_COMM_WORLD, &reducer);

    if (error == MPI_SUCCESS) {
        MPIX_Zshard_reducer_add(reducer, gradient.data(), 100, &request);
        MPIX_Zshard_reducer_free(&reducer);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        std::printf("serves %d, sum %g\n", serves, gradient.back());
    } else {
        std::vector<char> text(MPI_MAX_ERROR_STRING);
        int length = 0;

        MPI_Error_string(error, text.data(), &length);
        std::printf("serves %d, refused: %s\n", serves, text.data());
    }
    MPI_Finalize();
    return MPIX_Zshard_set_stream(MPIX_ZSHARD_NO_STREAM) == MPI_SUCCESS ? 1 : 0;
}
