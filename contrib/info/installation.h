/* Where this copy of zshard is, and what it was built for. */
#ifndef ZS_INFO_INSTALLATION_H
#define ZS_INFO_INSTALLATION_H

#include <stdbool.h>

#define COMPONENT_FILE "mca_coll_zshard.so"

typedef struct {
    const char *bin, *components; /* folders */
    const char *open_mpi_version;
} installation_t;

installation_t find_installation(void);

/* False also if either does not exist. */
bool is_same_file(const char *one, const char *other);
const char *folder_of(const char *path);
/* Without symbolic links, or as it is if it does not exist. */
const char *real_path(const char *path);

#endif
