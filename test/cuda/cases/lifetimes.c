/* CUDA is the program's to start and to end. */
#include "../harness/watch.h"

#include <dlfcn.h>

static void run_on_host_memory(void)
{
    path_run_all(HOST_ONLY, plan_in(&in_host_memory, (struct plan){.count = SMALL}), ALL_DATA);
    path_run_all(HOST_ONLY, plan_in(&in_host_memory, (struct plan){.count = LARGE}), ALL_DATA);
}

static void use(const struct place *place)
{
    unsigned kinds = 1 << ALLGATHER | 1 << ALLREDUCE;
    struct plan plan = plan_in(place, (struct plan){.count = LARGE});

    path_run_all(ON_DEVICES, plan, kinds);
    plan.operation = USER_ORDERED;
    path_run_all(STAGED, plan, 1 << ALLREDUCE);
    plan.count = SMALL;
    path_run_all(STAGED, plan, kinds);
}

/* Run first. Beside a real driver, Open MPI or UCX may initialise it themselves. */
CASE(uninitialised, cuda_stays_so_until_the_program_starts_it, ON_STAND_IN)
{
    run_on_host_memory();
    CHECK(stand_in->calls("cuInit") == 0);

    devices_initialise();
    run_on_host_memory();
    CHECK(stand_in->counts().devices_with_context == 0 && stand_in->counts().creations == 0);

    use(&on_own_device);
    CHECK(stand_in->calls("cuInit") == 1);
}

/* Only the first rank has CUDA, as where one process feeds a GPU and the others load data. They may
 * have no driver either, which coll_zshard_cuda=0 stands for. */
CASE(uninitialised_peers, are_not_made_to_start_cuda, ON_STAND_IN)
{
    const struct place *place = world_rank == 0 ? &on_own_device : &in_host_memory;
    struct plan flag = {
        .kind = ALLREDUCE, .form = NONBLOCKING, .count = 1, .type = MPI_INT, .operation = MAX};
    enum path path = world_rank == 0 ? STAGED : HOST_ONLY;

    path_run_all(path, plan_in(place, (struct plan){.count = SMALL}), ALL_DATA);
    path_run_all(path, plan_in(place, (struct plan){.count = LARGE}), ALL_DATA);
    path_run(path, plan_in(place, flag));
    CHECK(stand_in->calls("cuInit") == (world_rank == 0));
}

/* For coll_zshard_cuda=0. It must not ask for the stand-in, which would load it. */
CASE(turned_off, the_driver_is_not_loaded, ON_GPUS)
{
    run_on_host_memory();
    CHECK(dlopen(DRIVER_SONAME, RTLD_NOW | RTLD_NOLOAD) == NULL);
}

/* The next context may get the same handle and the same addresses. The last one ends just before
 * MPI_Finalize, if this case is the last. */
CASE(contexts, may_be_destroyed_between_calls, ON_GPUS)
{
    struct place place = place_in_new_context(0);

    for (int round = 0; round < 3; round++) {
        use(&place);
        meet_in_progress();
        if (round == 0 || world_rank == round % world_size) {
            context_destroy(&place);
            place = place_in_new_context(0);
        }
    }
    use(&place);
    meet_in_progress();
    context_destroy(&place);
}

/* As cudaDeviceReset does. The handle stays the same. */
CASE(contexts, may_be_reset_between_calls, ON_GPUS)
{
    devices_open();
    for (int round = 0; round < 4; round++) {
        use(&(struct place){.kind = round % 2 ? VIRTUAL : PLAIN});
        meet_in_progress();
        if (round % 3 == 0 || world_rank == round % world_size) {
            context_reset_primary(&on_own_device);
        }
    }
}
