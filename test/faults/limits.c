/* Limits that a process runs into after MPI_Init, as a growing program does. */
#include "victim.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MOST_DESCRIPTORS = 256 };

static int limited = -1;
static struct rlimit before;

static void lower(int resource, rlim_t value)
{
    REQUIRE(getrlimit(resource, &before) == 0);
    REQUIRE(setrlimit(resource, &(struct rlimit){value, before.rlim_max}) == 0);
    limited = resource;
}

void limit_descriptors(int spare)
{
    int taken[MOST_DESCRIPTORS];
    int count = 0;

    lower(RLIMIT_NOFILE, MOST_DESCRIPTORS);
    while (count < MOST_DESCRIPTORS && (taken[count] = open("/dev/null", O_RDONLY)) >= 0) {
        count++;
    }
    REQUIRE(count > spare);
    for (int i = 0; i < spare && i < count; i++) {
        close(taken[i]);
    }
}

void limit_address_space(size_t spare_bytes)
{
    char pages[64];
    FILE *file = fopen("/proc/self/statm", "r");

    REQUIRE(file && fgets(pages, sizeof pages, file));
    fclose(file);
    lower(RLIMIT_AS, strtoul(pages, NULL, 10) * (size_t)getpagesize() + spare_bytes);
}

void lift_limits(void)
{
    REQUIRE(limited < 0 || setrlimit(limited, &before) == 0);
}
