#include "call.h"
#include "served.h"

#include <stdio.h>

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define INIT(name) MPI_##name##_init
#else
#include <mpi-ext.h>
#define INIT(name) MPIX_##name##_init
#endif

/* The three forms of a collective differ only in their last arguments. */
#define IN_FORM(call, blocking, nonblocking, ...)                                                  \
    ((call)->form == BLOCKING      ? MPI_##blocking(__VA_ARGS__)                                   \
     : (call)->form == NONBLOCKING ? MPI_##nonblocking(__VA_ARGS__, &(call)->request)              \
                                   : INIT(blocking)(__VA_ARGS__, MPI_INFO_NULL, &(call)->request))

const char *const kind_names[KINDS] = {
    "allgather", "allgatherv", "reduce_scatter_block", "reduce_scatter", "allreduce",
    "bcast",     "barrier",
};
const char *const form_names[FORMS] = {"blocking", "nonblocking", "persistent"};

uint64_t call_bytes(const struct call *call)
{
    uint64_t elements = 0;
    MPI_Count size;
    int ranks;

    if (call->kind == BARRIER) {
        return 0;
    }
    MPI_Type_size_x(call->type, &size);
    MPI_Comm_size(call->comm, &ranks);
    if (call->kind == ALLREDUCE || call->kind == BCAST) {
        return (uint64_t)call->count * (uint64_t)size;
    }
    for (int rank = 0; rank < ranks; rank++) {
        bool ragged = call->kind == ALLGATHERV || call->kind == REDUCE_SCATTER;

        elements += (uint64_t)(ragged ? call->counts[rank] : call->count);
    }
    return elements * (uint64_t)size;
}

static int enter_mpi(struct call *c)
{
    c->request = MPI_REQUEST_NULL;
    c->has_request = c->form != BLOCKING;
    switch (c->kind) {
    case ALLGATHER:
        return IN_FORM(c, Allgather, Iallgather, c->send, c->send_count, c->send_type, c->recv,
                       c->count, c->type, c->comm);
    case ALLGATHERV:
        return IN_FORM(c, Allgatherv, Iallgatherv, c->send, c->send_count, c->send_type, c->recv,
                       c->counts, c->displacements, c->type, c->comm);
    case REDUCE_SCATTER_BLOCK:
        return IN_FORM(c, Reduce_scatter_block, Ireduce_scatter_block, c->send, c->recv, c->count,
                       c->type, c->op, c->comm);
    case REDUCE_SCATTER:
        return IN_FORM(c, Reduce_scatter, Ireduce_scatter, c->send, c->recv, c->counts, c->type,
                       c->op, c->comm);
    case ALLREDUCE:
        return IN_FORM(c, Allreduce, Iallreduce, c->send, c->recv, c->count, c->type, c->op,
                       c->comm);
    case BCAST:
        return IN_FORM(c, Bcast, Ibcast, c->recv, c->count, c->type, c->root, c->comm);
    default:
        return IN_FORM(c, Barrier, Ibarrier, c->comm);
    }
}

int call_init(struct call *call)
{
    return call->form == PERSISTENT && !call->has_request ? enter_mpi(call) : MPI_SUCCESS;
}

int call_post_uncounted(struct call *call)
{
    if (call->form != PERSISTENT) {
        return enter_mpi(call);
    }

    int error = call_init(call);

    return error == MPI_SUCCESS ? MPI_Start(&call->request) : error;
}

int call_post(struct call *call)
{
    char what[64];

    snprintf(what, sizeof(what), "%s %s", form_names[call->form], kind_names[call->kind]);
    served_begin();
    served_expect(call);

    int error = call_post_uncounted(call);

    served_end(what);
    return error;
}

int call_wait(struct call *call)
{
    return call->has_request ? MPI_Wait(&call->request, MPI_STATUS_IGNORE) : MPI_SUCCESS;
}

void call_free(struct call *call)
{
    if (call->has_request && call->request != MPI_REQUEST_NULL) {
        MPI_Request_free(&call->request);
    }
    call->has_request = false;
}

static int finish(struct call *call, int post_error)
{
    int error = post_error == MPI_SUCCESS ? call_wait(call) : post_error;

    call_free(call);
    return error;
}

int call_run(struct call *call)
{
    return finish(call, call_post(call));
}

int call_run_uncounted(struct call *call)
{
    return finish(call, call_post_uncounted(call));
}

void call_await_status(const struct call *call)
{
    for (int done = 0; !done; progress()) {
        MPI_Request_get_status(call->request, &done, MPI_STATUS_IGNORE);
    }
}
