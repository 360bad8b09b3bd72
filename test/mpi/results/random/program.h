/*
 * A random legal program. All ranks take the same steps in the same order, so none can deadlock.
 * Each draws its own datatypes, and chooses when and how it completes what is pending.
 */
#ifndef TEST_RANDOM_PROGRAM_H
#define TEST_RANDOM_PROGRAM_H

#include "test/mpi/harness/trial.h"

enum { COMMS = 4, PENDING = 24, KEPT = 4 };

/* A collective, and the derived types that it was made with. */
struct collective {
    struct trial *trial;
    MPI_Datatype types[2];
    int comm; /* an index in the program's */
};

/* A request with what to check at its completion: a collective, or else a message. */
struct pending {
    struct collective collective;
    struct buffer buffer;
    int count;
    uint64_t contents; /* the seed of the message's bytes */
};

struct program {
    int seed, step;
    uint64_t shared, own; /* random states, set anew for each step */

    /* Each entry divides the ranks among its communicators. The first is never replaced. */
    MPI_Comm comms[COMMS];
    MPI_Request idup;
    int idup_child;

    struct collective kept[KEPT]; /* persistent */
    struct pending pending[PENDING];
    MPI_Request requests[PENDING];
    int pending_count;
};

static inline int draw(struct program *program, int limit)
{
    return random_below(&program->shared, limit);
}

static inline int draw_own(struct program *program, int limit)
{
    return random_below(&program->own, limit);
}

/* collectives.c */
void step_collective(struct program *program);
void step_restart(struct program *program);
void collective_free(struct collective *collective);
void kept_drop(struct program *program, int index);

/* communicators.c */
void step_communicator(struct program *program);
void step_idup(struct program *program);
void step_intercommunicator(struct program *program);
/* The index of one that is ready for served calls and messages. */
int comm_draw(struct program *program);
/* One that is ready for anything: Open MPI's own collectives can hang beside MPI_Comm_idup. */
MPI_Comm comm_draw_settled(struct program *program);
void idup_settle(struct program *program);

/* neighbours.c: the rest of MPI, which runs beside served calls and makes some of its own. */
void step_messages(struct program *program);
void step_unserved(struct program *program);
void step_file(struct program *program);
void step_window(struct program *program);

/* pending.c */
void pending_make_room(struct program *program, int entries);
void pending_add(struct program *program, struct pending pending, MPI_Request request);
void pending_complete_some(struct program *program);
void pending_complete(struct program *program, const struct trial *trial);
void pending_complete_all(struct program *program);
/* A buffer that holds the seed's bytes, and a check that it does and that no hole was written. */
void contents_write(struct buffer *buffer, int count, uint64_t seed);
void contents_check(struct buffer *buffer, int count, uint64_t seed, const char *what);

#endif
