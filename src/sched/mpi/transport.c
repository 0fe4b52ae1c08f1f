#include "sched/transport.h"

#include <mpi.h>
#include <stdlib.h>

#define BLOCK_BYTES ((size_t)1 << 30)

/* MPI counts in int, so a message is one element of a type that has its size. */
static MPI_Datatype type_of_size(size_t bytes) {
    MPI_Datatype block, whole;
    MPI_Type_contiguous((int)BLOCK_BYTES, MPI_BYTE, &block);
    const int counts[] = {(int)(bytes / BLOCK_BYTES), (int)(bytes % BLOCK_BYTES)};
    const MPI_Aint offsets[] = {0, (MPI_Aint)(bytes - bytes % BLOCK_BYTES)};
    MPI_Type_create_struct(2, counts, offsets, (MPI_Datatype[]){block, MPI_BYTE}, &whole);
    MPI_Type_commit(&whole);
    MPI_Type_free(&block);
    return whole;
}

static void start(int *rank, int *size) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, size);
}

static void *send(int rank, const void *data, size_t bytes) {
    MPI_Request *request = malloc(sizeof(MPI_Request));
    if (!request) return NULL;
    const bool large = bytes > BLOCK_BYTES;
    MPI_Datatype type = large ? type_of_size(bytes) : MPI_BYTE;
    MPI_Isend(data, large ? 1 : (int)bytes, type, rank, 0, MPI_COMM_WORLD, request);
    if (large) MPI_Type_free(&type);
    return request;
}

static bool sent(void *request) {
    int done;
    MPI_Test(request, &done, MPI_STATUS_IGNORE);
    if (done) free(request);
    return done;
}

static bool probe(int *rank, size_t *bytes) {
    int found;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, &status);
    /* A probe that finds nothing is what makes Open MPI look at the network. */
    if (!found) MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, &status);
    if (!found) return false;
    MPI_Count count;
    MPI_Get_elements_x(&status, MPI_BYTE, &count);
    *rank = status.MPI_SOURCE;
    *bytes = (size_t)count;
    return true;
}

static void receive(int rank, void *data, size_t bytes) {
    const bool large = bytes > BLOCK_BYTES;
    MPI_Datatype type = large ? type_of_size(bytes) : MPI_BYTE;
    MPI_Recv(data, large ? 1 : (int)bytes, type, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (large) MPI_Type_free(&type);
}

static void finish(void) {
    MPI_Finalize();
}

const ws_transport ws_mpi_transport = {WS_TRANSPORT_VERSION, start, send, sent, probe, receive, finish};
