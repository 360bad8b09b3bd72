/* Asks the kernel and not /proc, since the process may have no descriptor to spare. */
#include "ucx_tl/access.h"

#include <stdlib.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ucx_tl/library.h"

static int count_indices(void)
{
    struct shmid_ds usage; /* has room for the struct shm_info that is written */

    return shmctl(0, SHM_INFO, &usage) + 1;
}

/* Its id if this process made it as UCX does, open to others and marked for removal; else -1. */
static int find_open(int index, struct shmid_ds *segment)
{
    int id = shmctl(index, SHM_STAT, segment);

    return id >= 0 && segment->shm_cpid == getpid() && (segment->shm_perm.mode & SHM_DEST) &&
                   (segment->shm_perm.mode & (S_IRWXG | S_IRWXO))
               ? id
               : -1;
}

bool zs_access_begin(zs_access_t *access, zs_tl_error_t *error)
{
    struct shmid_ds segment;

    access->count = count_indices();
    access->ids = calloc((size_t)access->count + 1, sizeof *access->ids);
    if (!access->ids) {
        return zs_tl_fail(error, "out of memory");
    }
    for (int index = 0; index < access->count; index++) {
        access->ids[index] = find_open(index, &segment);
    }
    return true;
}

/* A new mode does not put out whoever came before it, so count who is there. */
static bool close_segment(int id, struct shmid_ds *segment)
{
    segment->shm_perm.mode = S_IRUSR | S_IWUSR;
    return shmctl(id, IPC_SET, segment) == 0 && shmctl(id, IPC_STAT, segment) == 0 &&
           segment->shm_nattch == 1;
}

int zs_access_close(zs_access_t *access, zs_tl_error_t *error)
{
    int indices = count_indices();
    int closed = 0;
    bool is_private = true;

    for (int index = 0; index < indices; index++) {
        struct shmid_ds segment;
        int id = find_open(index, &segment);
        if (id >= 0 && (index >= access->count || access->ids[index] != id)) {
            is_private &= close_segment(id, &segment);
            closed++;
        }
    }
    free(access->ids);
    if (!is_private) {
        zs_tl_fail(error, "another process attached a new segment");
    }
    return is_private ? closed : -1;
}
