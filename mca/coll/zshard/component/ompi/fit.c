/*
 * Whether the running Open MPI is the one that zshard was built for. Its internals move even within
 * a series, and with its configuration. So this file uses only what is the same in all of them.
 */
#include "component/ompi/selection.h"

#include <stdio.h>

#include "component/ompi/request.h"
#include "opal/datatype/opal_convertor.h"

#define QUOTE(number) #number
#define VERSION_OF(major, minor, release) QUOTE(major) "." QUOTE(minor) "." QUOTE(release)
#define BUILT_FOR VERSION_OF(OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION)

/* The library's text begins "Open MPI v5.0.7, ". */
static void find_running_version(char *version, size_t room)
{
    char text[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length;

    PMPI_Get_library_version(text, &length);
    const char *number = text + strcspn(text, "0123456789");
    (void)snprintf(version, room, "%.*s", (int)strspn(number, "0123456789."), number);
}

/* The name of a structure whose size differs, or NULL. */
static const char *find_other_layout(void)
{
#define LAYOUT(type)                                                                               \
    {                                                                                              \
#type, sizeof(type), OBJ_CLASS(type)                                                       \
    }
    const struct {
        const char *name;
        size_t bytes;
        const opal_class_t *running;
    } layouts[] = {LAYOUT(mca_coll_base_module_t),
                   LAYOUT(ompi_communicator_t),
                   LAYOUT(ompi_request_t),
                   LAYOUT(ompi_coll_base_nbc_request_t),
                   LAYOUT(ompi_datatype_t),
                   LAYOUT(opal_convertor_t),
                   LAYOUT(ompi_op_t),
                   LAYOUT(ompi_group_t)};
#undef LAYOUT

    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++) {
        if (layouts[i].running->cls_sizeof != layouts[i].bytes) {
            return layouts[i].name;
        }
    }
    return NULL;
}

bool zs_open_mpi_fits(bool explains)
{
    static const char remedy[] = "Build zshard against this Open MPI (configure MPICC=its mpicc), "
                                 "or run the job with the one that it was built for.";
    char running[32];

    find_running_version(running, sizeof running);
    bool is_same_version = strcmp(running, BUILT_FOR) == 0;
    const char *layout = is_same_version ? find_other_layout() : NULL;
    if (explains && !is_same_version) {
        zs_print_message("zshard: built for Open MPI %s, but loaded by Open MPI %s. %s\n",
                         BUILT_FOR, running, remedy);
    } else if (explains && layout) {
        zs_print_message("zshard: built for Open MPI %s, but loaded by an Open MPI %s that was "
                         "configured differently (its %s has another size). %s\n",
                         BUILT_FOR, running, layout, remedy);
    }
    return is_same_version && !layout;
}
