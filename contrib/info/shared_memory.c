/* zshard takes System V segments or files in /dev/shm. Either is enough, if UCX's settings allow
 * it. */
#include "checks.h"
#include "report.h"

#include <stdint.h>
#include <strings.h>
#include <sys/shm.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "topology/free_memory.h"

/* A rank's bound beside its buckets, and its largest segment. */
static const size_t RANK_BYTES = (size_t)32 << 20;
static const size_t SEGMENT_BYTES = (size_t)8 << 20;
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

static void report_shortage(const char *kind, size_t room, const char *fix)
{
    report_problem(text_of("There is too little shared memory: UCX can take %s of %s, and each "
                           "rank may need %s beside its buckets.",
                           size_text(room), kind, size_text(RANK_BYTES)),
                   fix);
}

void check_shared_memory(const open_mpi_t *open_mpi, shared_kinds_t kinds)
{
    const char *cap = parameter_value(open_mpi, "bucket_limit", "auto");
    size_t files = posix_room();
    size_t segments = sysv_room();
    size_t posix = kinds.posix && files > POSIX_RESERVE ? files - POSIX_RESERVE : 0;
    size_t sysv = kinds.sysv ? segments : 0;
    size_t ranks = (posix > sysv ? posix : sysv) / RANK_BYTES;

    if (ranks < 2 && kinds.posix) {
        report_shortage(
            "/dev/shm", posix,
            kinds.sysv ? "Enlarge /dev/shm (docker run --shm-size)."
                       : "Enlarge /dev/shm (docker run --shm-size), or let UCX_TLS allow sysv.");
    }
    if (ranks < 2 && kinds.sysv) {
        report_shortage("System V memory", sysv,
                        kinds.posix
                            ? "Raise kernel.shmmax, kernel.shmall and kernel.shmmni with sysctl."
                            : "Raise kernel.shmmax, kernel.shmall and kernel.shmmni with sysctl, "
                              "or let UCX_TLS allow posix.");
    }
    report_fact("Room for ranks", ranks > MANY_RANKS ? text_of("more than %d", MANY_RANKS)
                                                     : text_of("about %zu", ranks));
    report_fact("Bucket cap", strcasecmp(cap, "auto") == 0
                                  ? text_of("%s, divided among the ranks of this host (auto)",
                                            size_text(host_memory() / 4))
                                  : text_of("%s for each rank", cap));
}
