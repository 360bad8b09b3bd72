#include "component/base/rebind.h"

#include <dlfcn.h>
#include <stdio.h>

#include "component/base/versions.h"
#include "ompi/mca/coll/base/base.h"

/* Not the global scope, where a tool's wrapper or the program's own stub may come first. */
static void *open_libmpi(void)
{
    Dl_info info;

    return dladdr(&ompi_coll_base_framework, &info)
               ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
               : NULL;
}

static const char *rebind(zs_binding_t *binding, void *libmpi)
{
    void *functions[] = {dlsym(libmpi, binding->name), dlsym(libmpi, binding->name + 1)};

    if (!functions[0] || !functions[1]) {
        return "libmpi lacks it";
    }
    for (int i = 0; i < (functions[0] == functions[1] ? 1 : 2); i++) {
        const char *why = zs_patch_apply(&binding->patches[i], functions[i], binding->wrapper);
        if (why) {
            return why;
        }
        binding->patch_count++;
    }
    *binding->original = binding->patches[0].original;
    return NULL;
}

bool zs_rebind(zs_binding_t *bindings, size_t count, zs_tl_error_t *error)
{
    void *libmpi = open_libmpi();
    const char *why = NULL;

    for (size_t i = 0; i < count && !why; i++) {
        why = libmpi ? rebind(&bindings[i], libmpi) : "libmpi is not a shared library";
        if (why) {
            (void)snprintf(error->text, sizeof error->text, "%s: %s", bindings[i].name + 1, why);
            zs_unbind(bindings, count);
        }
    }
    if (libmpi) {
        dlclose(libmpi);
    }
    return !why;
}

void zs_unbind(zs_binding_t *bindings, size_t count)
{
    for (zs_binding_t *binding = bindings; binding < bindings + count; binding++) {
        while (binding->patch_count > 0) {
            zs_patch_remove(&binding->patches[--binding->patch_count]);
        }
    }
}
