/* Runs the cases that match the command line, all in one job since a launch is slow. */
#include "harness.h"
#include "messages.h"
#include "served.h"

#include <fnmatch.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CASES = 256, MAX_MESSAGES = 10 };

int world_rank, world_size;
bool on_stock, on_many_hosts;

static struct test_case {
    const char *name;
    unsigned needs;
    void (*run)(void);
} cases[MAX_CASES];
static int case_count;

static const char *current_name = "setup";
static atomic_int current_failures;

void case_register(const char *name, unsigned needs, void (*run)(void))
{
    if (case_count == MAX_CASES) {
        abort();
    }
    cases[case_count++] = (struct test_case){name, needs, run};
}

bool check_at(const char *file, int line, bool holds, const char *format, ...)
{
    if (!holds && current_failures++ < MAX_MESSAGES) {
        char message[512];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(message, sizeof(message), format, arguments);
        va_end(arguments);
        fprintf(stderr, "FAIL: %s, rank %d of %d: %s (%s:%d)\n", current_name, world_rank,
                world_size, message, file, line);
    }
    return holds;
}

void die(const char *what)
{
    fprintf(stderr, "FAIL: %s, rank %d of %d: %s\n", current_name, world_rank, world_size, what);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

void *allocate(size_t bytes)
{
    void *memory = calloc(bytes + 1, 1);

    if (memory == NULL) {
        die("out of memory");
    }
    return memory;
}

void progress(void)
{
    int found;

    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
    sched_yield();
}

void lag(void)
{
    for (double end = MPI_Wtime() + 0.002; MPI_Wtime() < end;) {
        progress();
    }
}

static bool run_case(const struct test_case *test)
{
    bool passed_over = ((test->needs & NEEDS_ZSHARD) && on_stock) ||
                       ((test->needs & NEEDS_PEERS) && world_size == 1);

    /* Printed first, so that the log of a hung job ends with the case that hung. */
    if (world_rank == 0) {
        printf("%s, %d ranks%s\n", test->name, world_size, passed_over ? ": passed over" : "");
        fflush(stdout);
    }
    if (passed_over) {
        return true;
    }
    current_name = test->name;
    current_failures = 0;
    test->run();
    meet_in_progress();
    return current_failures == 0;
}

static bool run_matching(const char *pattern)
{
    bool matched = false;
    bool passed = true;

    for (int i = 0; i < case_count; i++) {
        if (fnmatch(pattern, cases[i].name, 0) == 0) {
            matched = true;
            passed &= run_case(&cases[i]);
        }
    }
    return CHECK_THAT(matched, "no case matches %s", pattern) && passed;
}

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);

    return value != NULL && value[0] != '\0';
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fprintf(stderr, "usage: %s EMPTY-FOLDER [--threads] GROUP.NAME-PATTERN...\n", argv[0]);
        return EXIT_FAILURE;
    }

    bool threads = strcmp(argv[2], "--threads") == 0;
    int required = threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    int provided;
    bool passed = true;

    on_stock = is_set("ZSHARD_TEST_STOCK");
    on_many_hosts = is_set("ZSHARD_TEST_MANY_HOSTS");
    MPI_Init_thread(&argc, &argv, required, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    if (provided < required || world_size > MAX_RANKS) {
        die("too many ranks, or no thread support");
    }
    meet_open(argv[1]);
    messages_open(argv[1]);
    served_open(required);
    for (int i = threads ? 3 : 2; i < argc; i++) {
        passed &= run_matching(argv[i]);
    }
    served_close();
    MPI_Finalize();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
