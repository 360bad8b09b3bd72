#include "footprint.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

struct footprint footprint_now(void)
{
    struct mallinfo2 heap = mallinfo2();
    struct footprint footprint = {.heap = (int64_t)(heap.uordblks + heap.hblkhd)};
    FILE *maps = fopen("/proc/self/maps", "r");
    char *line = NULL;
    size_t room = 0;

    if (maps == NULL) {
        die("cannot read /proc/self/maps");
    }
    /* A line starts with "START-END rw-s". */
    while (getline(&line, &room, maps) > 0) {
        char *rest;
        uint64_t start = strtoull(line, &rest, 16);
        uint64_t end = strtoull(rest + 1, &rest, 16);

        if (rest[4] == 's') {
            footprint.shared += (int64_t)(end - start);
            footprint.segments++;
        }
    }
    free(line);
    fclose(maps);
    return footprint;
}

struct footprint footprint_since(struct footprint before)
{
    struct footprint now = footprint_now();

    return (struct footprint){now.heap - before.heap, now.shared - before.shared,
                              now.segments - before.segments};
}
