/* What `--mca coll` says about zshard. */
#include "component/component.h"

#include "ompi/mca/coll/base/base.h"
#include "opal/util/argv.h"

/* By the parameter, since in the wrong Open MPI the framework's fields may lie elsewhere. */
static const char *find_selection(void)
{
    const char **value = NULL;
    int index = mca_base_var_find("ompi", "coll", NULL, NULL);

    return index >= 0 && mca_base_var_get_value(index, &value, NULL, NULL) == OPAL_SUCCESS && value
               ? *value
               : NULL;
}

static void count_names(int *ours, int *others)
{
    const char *selection = find_selection();
    char **names = selection && selection[0] != '^' ? opal_argv_split(selection, ',') : NULL;

    *ours = *others = 0;
    for (char **name = names; name && *name; name++) {
        ++*(strcmp(*name, "zshard") == 0 ? ours : others);
    }
    opal_argv_free(names);
}

bool zs_is_asked_for(void)
{
    int ours;
    int others;

    count_names(&ours, &others);
    return ours > 0;
}

/*
 * `--mca coll zshard` excludes every other component, and MPI_Init would fail for want of the
 * collectives that zshard does not serve. So run the framework's own search once more, on a copy
 * that selects all the others; their parameters are then honoured as usual.
 */
int zs_open_siblings(void)
{
    mca_base_framework_t *framework = &ompi_coll_base_framework;
    mca_base_framework_t copy = *framework;
    char all_others[] = "^zshard";
    int ours;
    int others;

    count_names(&ours, &others);
    if (others > 0) {
        return OMPI_SUCCESS;
    }
    copy.framework_selection = all_others;
    OBJ_CONSTRUCT(&copy.framework_components, opal_list_t);
    OBJ_CONSTRUCT(&copy.framework_failed_components, opal_list_t);
    int status = mca_base_framework_components_register(&copy, MCA_BASE_REGISTER_DEFAULT);
    if (status == OPAL_SUCCESS) {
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
    return status;
}
