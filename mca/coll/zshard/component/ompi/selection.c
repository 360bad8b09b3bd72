/* What `--mca coll` says about zshard. */
#include "component/ompi/selection.h"

#include "component/base/versions.h"
#include "component/ompi/parameter_files.h"
#include "ompi/mca/coll/base/base.h"
#include "opal/util/argv.h"

static void count_names(const char *selection, int *ours, int *others)
{
    char **names = selection && selection[0] != '^' ? opal_argv_split(selection, ',') : NULL;

    *ours = *others = 0;
    for (char **name = names; name && *name; name++) {
        ++*(strcmp(*name, "zshard") == 0 ? ours : others);
    }
    opal_argv_free(names);
}

/* By the parameter, since in the wrong Open MPI the framework's fields may lie elsewhere. */
bool zs_is_asked_for(void)
{
    int ours;
    int others;

    count_names(zs_string_parameter("coll"), &ours, &others);
    return ours > 0;
}

/*
 * What would have been selected had zshard not been named, less zshard. A site may have excluded a
 * component that fails there. From malloc, or NULL without memory.
 */
static char *select_siblings(void)
{
    char **values = zs_values_in_files("coll");
    char **names = NULL;
    bool excludes = true;

    for (char **value = values; value && *value; value++) {
        zs_text_t text = {0};
        zs_value_tidy(&text, *value, false);
        size_t carets = strspn(text.bytes, "^");
        char *rest = text.bytes + carets;
        bool has_ours = false;
        for (char *name; (name = strsep(&rest, ", "));) {
            if (strcmp(name, "zshard") == 0) {
                has_ours = true;
            } else if (*name) {
                opal_argv_append_nosize(&names, name);
            }
        }
        /* A file that names zshard alone has overridden the next, just as the command line does. */
        if (names || carets > 0 || !has_ours) {
            excludes = carets > 0 || !names;
            break;
        }
    }
    if (excludes) {
        opal_argv_prepend_nosize(&names, "^zshard");
    }
    char *selection = opal_argv_join(names, ',');
    opal_argv_free(names);
    opal_argv_free(values);
    return selection;
}

/*
 * han makes communicators in the first call that it gets, and hangs if MPI_Comm_idup is pending.
 * zshard takes the earlier calls, and so could move that moment to where a working program hangs.
 */
static void set_han_aside(void)
{
    static const int lowest = 0;
    mca_base_var_source_t source;
    int index = mca_base_var_find("ompi", "coll", "han", "priority");

    if (index >= 0 && mca_base_var_get_value(index, NULL, &source, NULL) == OPAL_SUCCESS &&
        source == MCA_BASE_VAR_SOURCE_DEFAULT) {
        mca_base_var_set_value(index, &lowest, sizeof lowest, MCA_BASE_VAR_SOURCE_SET, NULL);
    }
}

/*
 * `--mca coll zshard` excludes every other component, and MPI_Init would fail for want of the
 * collectives that zshard does not serve. So run the framework's own search once more, on a copy
 * that selects the others; their parameters are then honoured as usual.
 */
int zs_open_siblings(void)
{
    mca_base_framework_t *framework = &ompi_coll_base_framework;
    mca_base_framework_t copy = *framework;
    int ours;
    int others;

    count_names(zs_string_parameter("coll"), &ours, &others);
    if (others > 0) {
        return OMPI_SUCCESS;
    }
    copy.framework_selection = select_siblings();
    if (!copy.framework_selection) {
        return OMPI_ERR_OUT_OF_RESOURCE;
    }
    OBJ_CONSTRUCT(&copy.framework_components, opal_list_t);
    OBJ_CONSTRUCT(&copy.framework_failed_components, opal_list_t);
    int status = mca_base_framework_components_register(&copy, MCA_BASE_REGISTER_DEFAULT);
    if (status == OPAL_SUCCESS) {
        set_han_aside();
        status = mca_base_framework_components_open(&copy, MCA_BASE_OPEN_DEFAULT);
    }
    /* At the front, because our caller is walking the list and would open them again. */
    opal_list_join(&framework->framework_components,
                   opal_list_get_first(&framework->framework_components),
                   &copy.framework_components);
    opal_list_join(&framework->framework_failed_components,
                   opal_list_get_end(&framework->framework_failed_components),
                   &copy.framework_failed_components);
    OBJ_DESTRUCT(&copy.framework_components);
    OBJ_DESTRUCT(&copy.framework_failed_components);
    free(copy.framework_selection);
    return status;
}
