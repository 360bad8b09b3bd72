/*
 * zshard takes System V segments, or files in /dev/shm where UCX's settings allow only those. A UCX
 * worker takes buffers of each kind that is allowed, and does not start if one runs out.
 */
#include "checks.h"
#include "report.h"

#include <stdint.h>
#include <strings.h>
#include <sys/shm.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "topology/cgroup.h"

/* A rank's bound beside its buckets, its largest segment, and its worker's buffers of one kind. */
static const size_t RANK_BYTES = (size_t)32 << 20;
static const size_t SEGMENT_BYTES = (size_t)8 << 20;
static const size_t WORKER_BYTES = (size_t)4608 << 10;
/* UCX 1.18 makes no worker while /dev/shm has less than this free. */
static const size_t POSIX_RESERVE = (size_t)16 << 20;

enum { MANY_RANKS = 1000 };

static size_t posix_room(void)
{
    struct statvfs disk;

    if (access("/dev/shm", W_OK) != 0 || statvfs("/dev/shm", &disk) != 0) {
        report_fact("/dev/shm", "missing or not writable");
        return 0;
    }
    /* A tmpfs without a limit has no count of blocks. */
    size_t room = disk.f_blocks ? disk.f_bavail * disk.f_frsize : SIZE_MAX;
    report_fact("/dev/shm", disk.f_blocks ? text_of("%s free of %s", size_text(room),
                                                    size_text(disk.f_blocks * disk.f_frsize))
                                          : "unlimited");
    return room;
}

static size_t sysv_room(void)
{
    size_t page = (size_t)getpagesize();
    union {
        struct shmid_ds as_passed;
        struct shminfo limits;
        struct shm_info used;
    } all = {0}, now = {0};

    if (shmctl(0, IPC_INFO, &all.as_passed) < 0 || shmctl(0, SHM_INFO, &now.as_passed) < 0) {
        report_fact("System V", "not available");
        return 0;
    }
    size_t pages = all.limits.shmall > now.used.shm_tot ? all.limits.shmall - now.used.shm_tot : 0;
    size_t room = pages > SIZE_MAX / page ? SIZE_MAX : pages * page;
    report_fact("System V", text_of("free: %s; largest segment: %s; segments in use: %d of %lu",
                                    size_text(room), size_text(all.limits.shmmax),
                                    now.used.used_ids, all.limits.shmmni));
    bool has_segments = (size_t)now.used.used_ids < all.limits.shmmni;
    return has_segments && all.limits.shmmax >= SEGMENT_BYTES ? room : 0;
}

/* As zs_topology_load has it, but without hwloc, which may be the very thing that is missing. */
static size_t host_memory(void)
{
    size_t installed = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize();
    size_t limit = zs_cgroup_memory_limit("");

    return limit < installed ? limit : installed;
}

/* For how many ranks `room` is enough. */
static size_t check_room(const char *kind, size_t room, size_t each, const char *fix)
{
    if (room / each < 2) {
        report_problem(text_of("There is too little shared memory: UCX can take %s of %s, and each "
                               "rank may need %s beside its buckets.",
                               size_text(room), kind, size_text(each)),
                       fix);
    }
    return room / each;
}

void check_shared_memory(const open_mpi_t *open_mpi, shared_kinds_t kinds)
{
    const char *cap = parameter_value(open_mpi, "bucket_limit", "auto");
    size_t posix = posix_room();
    size_t sysv = sysv_room();
    size_t ranks = SIZE_MAX;

    if (kinds.posix) {
        ranks = check_room("/dev/shm", posix > POSIX_RESERVE ? posix - POSIX_RESERVE : 0,
                           kinds.sysv ? WORKER_BYTES : RANK_BYTES,
                           "Enlarge /dev/shm (docker run --shm-size), or set UCX_TLS=^posix.");
    }
    if (kinds.sysv) {
        size_t most =
            check_room("System V memory", sysv, RANK_BYTES,
                       "Raise kernel.shmmax, kernel.shmall and kernel.shmmni with sysctl, "
                       "or set UCX_TLS=^sysv.");
        ranks = most < ranks ? most : ranks;
    }
    report_fact("Room for ranks", ranks > MANY_RANKS ? text_of("more than %d", MANY_RANKS)
                                                     : text_of("about %zu", ranks));
    report_fact("Bucket cap", strcasecmp(cap, "auto") == 0
                                  ? text_of("%s, divided among the ranks of this host (auto)",
                                            size_text(host_memory() / 4))
                                  : text_of("%s for each rank", cap));
}
