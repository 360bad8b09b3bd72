/* The last rank dies, or its test host loses its link. */
#include "test/mpi/harness/errors.h"
#include "test/mpi/harness/messages.h"
#include "test/mpi/harness/trial.h"

#include <arpa/inet.h>
#include <mpi-ext.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PROMISE = NEEDS_PEERS | NEEDS_ZSHARD };

/* The shell test turns fault tolerance on. */
#ifdef OMPI_HAVE_MPI_EXT_FTMPI
enum { LOST_RANK = MPIX_ERR_PROC_FAILED };
#else
enum { LOST_RANK = MPI_ERR_OTHER };
#endif

static bool is_last(void)
{
    return world_rank == world_size - 1;
}

/* Ends the job itself, since MPI_Finalize would wait for the dead. The shell test reads the lines.
 */
static void lose_last_rank(int count_before, int count)
{
    MPI_Comm comm = errors_communicator("model");

    trial_run((struct plan){.comm = comm, .kind = ALLREDUCE, .count = count_before});
    meet_in_progress();
    if (is_last()) {
        meet_arrive();
        raise(SIGKILL);
    }

    int errors = 0;

    for (enum form form = 0; form < FORMS; form++) {
        struct trial *trial = trial_create(
            (struct plan){.comm = comm, .kind = ALLREDUCE, .form = form, .count = count});

        errors += errors_run(&trial->call) == LOST_RANK;
        trial_free(trial);
    }
    trial_run((struct plan){.comm = MPI_COMM_SELF, .kind = ALLREDUCE, .count = count});
    printf("survivor: %d errors\n", errors);
    fflush(stdout);
    meet_in_progress();
    _exit(EXIT_SUCCESS);
}

CASE(killed, with_links, PROMISE)
{
    lose_last_rank(MIB, MIB);
}

/* Unless it is its host's first rank, nobody has a link to it when it dies. */
CASE(killed, without_links, PROMISE)
{
    lose_last_rank(3, 3);
}

static void set_link(bool up)
{
    struct ifreq request = {.ifr_name = "eth0"};
    char host[64] = "";
    char path[96];

    /* Only on-hosts makes this file, so a real machine's link is never touched. */
    gethostname(host, sizeof(host) - 1);
    snprintf(path, sizeof(path), "/run/%s.id", host);
    if (strcmp(host, "host2") != 0 || access(path, F_OK) != 0 || !on_many_hosts) {
        die("this case is only for the second test host");
    }

    int control = socket(AF_INET, SOCK_DGRAM, 0);

    CHECK(ioctl(control, SIOCGIFFLAGS, &request) == 0);
    request.ifr_flags = (short)(up ? request.ifr_flags | IFF_UP : request.ifr_flags & ~IFF_UP);
    CHECK(ioctl(control, SIOCSIFFLAGS, &request) == 0);
    close(control);
}

/* Or the first host would go on sending to it for half a minute. Only after set_link()'s check. */
static void forget_second_host(void)
{
    struct arpreq request = {.arp_dev = "eth0"};
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr("192.0.2.2")};
    int control = socket(AF_INET, SOCK_DGRAM, 0);

    memcpy(&request.arp_pa, &address, sizeof(address));
    CHECK(ioctl(control, SIOCDARP, &request) == 0);
    close(control);
}

/* For two hosts of two ranks, mapped by slot. Each side reports the other. The second ranks have no
 * links yet, and nor has the roll call. */
CASE(cut_link, is_a_stall_that_ends_well, PROMISE)
{
    struct plan plan = {.comm = errors_communicator("model"), .kind = ALLREDUCE, .count = 3};

    trial_run(plan);
    plan.form = NONBLOCKING;
    plan.count = MIB;

    struct trial *trial = trial_create(plan);

    messages_begin();
    if (is_last()) {
        set_link(false);
    }
    meet_outside_mpi();
    if (world_rank == 0) {
        forget_second_host();
    }
    trial_post(trial);
    messages_await(" s for ranks 2-3.\n", progress);
    messages_await(" s for ranks 0-1.\n", progress);
    meet_in_progress();
    if (is_last()) {
        set_link(true);
    }
    CHECK(call_wait(&trial->call) == MPI_SUCCESS);
    meet_in_progress();
    messages_end();
    trial_check(trial);
    trial_free(trial);
    CHECK_PRINTED(0, ": lost rank ");
    CHECK_PRINTED(2, "zshard: stall in iallreduce (");
    CHECK_PRINTED(2, "the link to their host is down");
    MPI_Comm_free(&plan.comm);
}
