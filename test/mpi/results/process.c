/* zshard shares its process: with threads, with children, and with the program's signals. */
#include "test/mpi/harness/served.h"
#include "test/mpi/harness/trial.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 3 };

static void run_threads(void *(*body)(void *), void *arguments[THREADS])
{
    pthread_t threads[THREADS];

    served_begin();
    for (int i = 0; i < THREADS; i++) {
        if (pthread_create(&threads[i], NULL, body, arguments[i]) != 0) {
            die("cannot start a thread");
        }
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    served_end("all threads together");
}

static void *use_communicator(void *argument)
{
    static const int counts[] = {1, 25, 1100, 20011};
    struct plan plan = *(struct plan *)argument;

    for (int round = 0; round < 2 * LENGTH(counts); round++) {
        plan.count = counts[(round + plan.seed) % LENGTH(counts)];
        plan.operation = round % 2 ? USER_ORDERED : SUM;
        trial_run_all(plan, ALL_KINDS);
    }
    return NULL;
}

/* Run first, this also makes the threads race for the process's wire-up. */
CASE(threads, each_on_its_own_communicator, ANYWHERE)
{
    struct plan plans[THREADS];
    void *arguments[THREADS];

    for (int i = 0; i < THREADS; i++) {
        plans[i] = (struct plan){.seed = i};
        MPI_Comm_dup(MPI_COMM_WORLD, &plans[i].comm);
        arguments[i] = &plans[i];
    }
    run_threads(use_communicator, arguments);
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_free(&plans[i].comm);
    }
}

static void *finish_trial(void *trial)
{
    trial_finish(trial);
    return NULL;
}

CASE(threads, others_wait_for_what_one_posted, ANYWHERE)
{
    for (int round = 0; round < 2 * KINDS; round++) {
        void *trials[THREADS];

        for (int i = 0; i < THREADS; i++) {
            trials[i] = trial_create(plan_pending(round + i, i == 0 ? 3 : 20011));
            trial_post(trials[i]);
        }
        run_threads(finish_trial, trials);
    }
}

/* The child writes its copy of the buffers and runs the libraries' destructors, as a data loader's
 * worker may. None of that may reach the parent's pending call or its segments. */
CASE(process, forked_child_disturbs_nothing, ANYWHERE)
{
    for (int nth = 0; nth < KINDS; nth++) {
        struct trial *trial = trial_create(plan_pending(nth, 40009));
        int status = -1;

        trial_post(trial);
        if (world_rank == nth % world_size) {
            pid_t child = fork();

            if (child == 0) {
                if (!memory_is_on_device(trial->output.memory)) {
                    memset(trial->output.memory, 0, trial->output.bytes);
                }
                exit(EXIT_SUCCESS);
            }
            CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
        }
        trial_finish(trial);
    }

    /* A new communicator maps segments that the child might have removed. */
    struct plan plan = {.count = 40009};

    MPI_Comm_dup(MPI_COMM_WORLD, &plan.comm);
    trial_run_all(plan, ALL_KINDS);
    MPI_Comm_free(&plan.comm);
}

/* For a comparison between jobs. UCX takes over several signals as soon as it is loaded. */
CASE(describe, signal_handlers, ANYWHERE)
{
    trial_run_all((struct plan){.count = 3}, ALL_KINDS);
    for (int number = 1; number < SIGRTMIN && world_rank == 0; number++) {
        struct sigaction action;
        Dl_info owner = {.dli_fname = "nobody"};
        void *handler;

        if (sigaction(number, NULL, &action) == 0) {
            memcpy(&handler, &action.sa_handler, sizeof(handler));
            dladdr(handler, &owner);
            printf("signal %d: %s\n", number, handler == SIG_IGN ? "ignored" : owner.dli_fname);
        }
    }
}
