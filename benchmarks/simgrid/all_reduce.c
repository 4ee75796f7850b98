/* One all-reduce of floats under SimGrid's MPI. Prints the simulated microseconds until the last rank is done. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, count = atoi(argv[1]) / (int)sizeof(float);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    float *input = calloc(count, sizeof(float)), *output = calloc(count, sizeof(float));
    double start = MPI_Wtime();
    MPI_Allreduce(input, output, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    double own = MPI_Wtime() - start, longest;
    MPI_Reduce(&own, &longest, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("%.3f\n", longest * 1e6);
    free(input);
    free(output);
    return MPI_Finalize();
}
