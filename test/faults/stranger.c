/* A child that becomes `nobody`, keeps the job's group, and tries only its parent's segments. */
#include "victim.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOBODY = 65534, MOST_DESCRIPTORS = 1024 };

/* Of the file at `path`, or else of the System V segment. */
static bool can_read(const char *path, int id)
{
    int status;
    pid_t child = fork();

    if (child == 0) {
        if (setuid(NOBODY) != 0) {
            _exit(2);
        }
        bool can = path ? open(path, O_RDONLY) >= 0 : (intptr_t)shmat(id, NULL, SHM_RDONLY) != -1;
        _exit(can ? 0 : errno == EACCES ? 1 : 2);
    }
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
    REQUIRE(WIFEXITED(status) && WEXITSTATUS(status) < 2);
    return WEXITSTATUS(status) == 0;
}

int stranger_invite(void)
{
    int id = shmget(IPC_PRIVATE, 1, IPC_CREAT | 0660);

    REQUIRE(id >= 0 && (intptr_t)shmat(id, NULL, 0) != -1 && shmctl(id, IPC_RMID, NULL) == 0);
    return id;
}

static int try_system_v(int own_segment)
{
    struct shmid_ds segment;
    int last = shmctl(0, SHM_INFO, &segment);
    int tried = 0;

    for (int index = 0; index <= last; index++) {
        int id = shmctl(index, SHM_STAT, &segment);
        if (id >= 0 && id != own_segment && segment.shm_cpid == getpid()) {
            REQUIRE(!can_read(NULL, id));
            REQUIRE((segment.shm_perm.mode & 077) == 0);
            tried++;
        }
    }
    return tried;
}

/* UCX unlinks its files, and peers open them through /proc. */
static int try_files(void)
{
    int tried = 0;

    for (int descriptor = 0; descriptor < MOST_DESCRIPTORS; descriptor++) {
        char path[64], target[256] = "";
        struct stat file;
        snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)getpid(), descriptor);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "/ucx_shm_posix_")) {
            REQUIRE(!can_read(path, 0));
            REQUIRE(fstat(descriptor, &file) == 0 && (file.st_mode & 077) == 0);
            tried++;
        }
    }
    return tried;
}

int stranger_is_refused(int own_segment)
{
    REQUIRE(can_read(NULL, own_segment));
    return try_system_v(own_segment) + try_files();
}
