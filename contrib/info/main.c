/* zshard-info must work when nothing else does, so it links to no library but the system's own. */
#include "checks.h"
#include "child.h"
#include "report.h"
#include "search_path.h"

#include <ctype.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "memory/memory.h"

enum { FINE, HAS_PROBLEMS, MISUSED };
enum { MOST_SECONDS = 3600 };

static const char usage[] =
    "Usage: zshard-info [OPTION]...\n"
    "Checks that zshard can run on this host, and gives the fix for each problem.\n"
    "\n"
    "  -e, --env              print the shell lines that let Open MPI find zshard, for\n"
    "                         eval \"$(zshard-info --env)\"\n"
    "  -t, --timeout SECONDS  how long each question to Open MPI, UCX or CUDA may take\n"
    "                         (default: 30)\n"
    "  -h, --help             print this help\n"
    "  -V, --version          print the version\n"
    "\n"
    "Exit status: 0 if there is no problem, 1 if there is one, 2 for a bad option,\n"
    "or if the output cannot be written.\n";

static void check_instruction_set(const open_mpi_t *open_mpi)
{
    char *wanted = text_of("%s", parameter_value(open_mpi, "isa", "auto"));

    for (char *letter = wanted; *letter; letter++) {
        *letter = (char)tolower((unsigned char)*letter);
    }
    const zs_memory_t *chosen = zs_host_memory(wanted);
    const zs_memory_t *best = zs_host_memory("auto");
    report_fact("Instruction set", chosen == best
                                       ? best->name
                                       : text_of("%s, by coll_zshard_isa (this CPU has %s)",
                                                 chosen ? chosen->name : "none", best->name));
}

static int check_all(const installation_t *ours)
{
    report_fact("zshard", text_of(ZS_VERSION ", built for Open MPI %s", ours->open_mpi_version));
    open_mpi_t open_mpi = find_open_mpi(ours);
    check_component(ours, &open_mpi);
    check_instruction_set(&open_mpi);
    shared_kinds_t kinds = check_ucx();
    check_cuda(&open_mpi);
    check_shared_memory(&open_mpi, kinds);
    return report_close() ? HAS_PROBLEMS : FINE;
}

static int refuse(const char *why, const char *word)
{
    print_plainly(stderr, text_of("zshard-info: %s '%s'. See zshard-info --help.", why, word));
    fputc('\n', stderr);
    return MISUSED;
}

static bool read_seconds(const char *text)
{
    char *rest;
    long seconds = strtol(text, &rest, 10);

    child_seconds = (int)seconds;
    return *rest == '\0' && seconds >= 1 && seconds <= MOST_SECONDS;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {{"env", no_argument, NULL, 'e'},
                                            {"timeout", required_argument, NULL, 't'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'V'},
                                            {NULL, 0, NULL, 0}};
    bool wants_environment = false;

    for (int option, word = 1; (option = getopt_long(argc, argv, "+:et:hV", options, NULL)) != -1;
         word = optind) {
        switch (option) {
        case 'e':
            wants_environment = true;
            break;
        case 't':
            if (!read_seconds(optarg)) {
                return refuse("--timeout needs whole seconds from 1 to 3600, not", optarg);
            }
            break;
        case 'h':
            fputs(usage, stdout);
            return FINE;
        case 'V':
            puts("zshard-info " ZS_VERSION);
            return FINE;
        default:
            return refuse(option == ':' ? "no value for" : "unknown option", argv[word]);
        }
    }
    if (optind < argc) {
        return refuse("unexpected argument", argv[optind]);
    }
    installation_t ours = find_installation();
    if (wants_environment) {
        return print_environment(&ours) ? FINE : HAS_PROBLEMS;
    }
    return check_all(&ours);
}

int main(int argc, char **argv)
{
    /* A child's pipe must not take the number of a standard stream that is closed. */
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0) {
            open("/dev/null", O_RDONLY);
        }
    }
    int status = run(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fputs("zshard-info: cannot write the output\n", stderr);
        return MISUSED;
    }
    return status;
}
