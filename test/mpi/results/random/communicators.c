/* Makes and frees a program's communicators, while calls are pending on them and their parents. */
#include "program.h"

void idup_settle(struct program *program)
{
    CHECK(MPI_Wait(&program->idup, MPI_STATUS_IGNORE) == MPI_SUCCESS);
}

int comm_draw(struct program *program)
{
    int index = draw(program, COMMS);

    if (index == program->idup_child) {
        idup_settle(program);
    }
    return index;
}

MPI_Comm comm_draw_settled(struct program *program)
{
    idup_settle(program);
    return program->comms[draw(program, COMMS)];
}

/* Frees an entry other than the parent, and returns its index. */
static int vacate(struct program *program, MPI_Comm parent)
{
    int index;

    do {
        index = 1 + draw(program, COMMS - 1);
    } while (program->comms[index] == parent);
    for (int i = 0; i < KEPT; i++) {
        if (program->kept[i].comm == index) {
            kept_drop(program, i);
        }
    }
    /* libnbc keeps no reference to the communicator of a pending call. */
    if (on_stock) {
        pending_complete_all(program);
    }
    MPI_Comm_free(&program->comms[index]);
    return index;
}

void step_communicator(struct program *program)
{
    MPI_Comm parent = comm_draw_settled(program);
    MPI_Comm *child = &program->comms[vacate(program, parent)];
    int key = draw_own(program, MAX_RANKS);
    int colours = 1 + draw(program, 2);

    switch (draw(program, 4)) {
    case 0:
        MPI_Comm_dup(parent, child);
        break;
    case 1:
        MPI_Comm_split_type(parent, MPI_COMM_TYPE_SHARED, key, MPI_INFO_NULL, child);
        break;
    default:
        MPI_Comm_split(parent, draw_own(program, colours), key, child);
        break;
    }
}

void step_idup(struct program *program)
{
    MPI_Comm parent = comm_draw_settled(program);

    program->idup_child = vacate(program, parent);
    MPI_Comm_idup(parent, &program->comms[program->idup_child], &program->idup);
    /* libnbc numbers its reductions and the program's calls together, and would hang. */
    if (on_stock) {
        idup_settle(program);
    }
}

/* Open MPI builds these from served calls within each group. */
static void use_intercommunicator(MPI_Comm inter, const int *remote, int remote_count)
{
    int gathered[MAX_RANKS];
    int expected = 0;
    int sum;

    MPI_Allgather(&world_rank, 1, MPI_INT, gathered, 1, MPI_INT, inter);
    MPI_Allreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, inter);
    MPI_Barrier(inter);
    for (int i = 0; i < remote_count; i++) {
        CHECK(gathered[i] == remote[i]);
        expected += remote[i];
    }
    CHECK(sum == expected);
}

void step_intercommunicator(struct program *program)
{
    if (world_size == 1) {
        return;
    }
    idup_settle(program);

    MPI_Comm *merged = &program->comms[vacate(program, MPI_COMM_WORLD)];
    int cut = 1 + draw(program, world_size - 1);
    int order[MAX_RANKS];
    int place = 0;
    MPI_Comm group;
    MPI_Comm inter;

    random_order(random_next(&program->shared), order, world_size);
    while (order[place] != world_rank) {
        place++;
    }

    bool is_high = place >= cut;
    const int *remote = is_high ? order : order + cut;

    MPI_Comm_split(MPI_COMM_WORLD, is_high, place, &group);
    MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, remote[0], program->step, &inter);
    use_intercommunicator(inter, remote, is_high ? cut : world_size - cut);
    MPI_Intercomm_merge(inter, is_high, merged);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&group);
}
