/* For LD_PRELOAD: the class that $GROWN_CLASS names grows, as in a differently configured build. */
#include "ompi_config.h"

#include "opal/class/opal_object.h"

#include <dlfcn.h>
#include <stdlib.h>

/* Larger objects do Open MPI itself no harm. */
__attribute__((constructor)) static void grow(void)
{
    const char *name = getenv("GROWN_CLASS");
    opal_class_t *class = name ? dlsym(RTLD_DEFAULT, name) : NULL;

    if (class) {
        class->cls_sizeof += 64;
    }
}
