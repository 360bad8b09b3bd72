/*
 * configure's proof that Open MPI's internal headers describe its library. It compares the same
 * structures as component/ompi/fit.c, which would otherwise refuse the build only in a job.
 */
#include "ompi_config.h"

#include <stdio.h>

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/coll/base/coll_base_util.h"
#include "ompi/op/op.h"
#include "opal/datatype/opal_convertor.h"

static int differs(const char *name, size_t bytes, const opal_class_t *library)
{
    if (bytes == library->cls_sizeof) {
        return 0;
    }
    printf("  %s has %zu bytes in the headers and %zu in the library\n", name, bytes,
           library->cls_sizeof);
    return 1;
}

#define DIFFERS(type) differs(#type, sizeof(type), OBJ_CLASS(type))

int main(void)
{
    return DIFFERS(mca_coll_base_module_t) + DIFFERS(ompi_communicator_t) +
           DIFFERS(ompi_request_t) + DIFFERS(ompi_coll_base_nbc_request_t) +
           DIFFERS(ompi_datatype_t) + DIFFERS(opal_convertor_t) + DIFFERS(ompi_op_t) +
           DIFFERS(ompi_group_t);
}
