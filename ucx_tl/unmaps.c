/* UCX's registration caches must hear of every range that the process unmaps. */
#include "ucx_tl/internal.h"

bool zs_tl_begin_reporting_unmaps(zs_tl_t *tl)
{
    tl->ucx.ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
    if (tl->ucx.ucm_test_external_events(UCM_EVENT_VM_UNMAPPED) == UCS_OK) {
        return true;
    }
    zs_tl_end_reporting_unmaps(tl);
    return false;
}

void zs_tl_report_unmap(const zs_tl_t *tl, void *address, size_t bytes)
{
    tl->ucx.ucm_vm_munmap(address, bytes);
}

void zs_tl_end_reporting_unmaps(zs_tl_t *tl)
{
    tl->ucx.ucm_unset_external_event(UCM_EVENT_VM_UNMAPPED);
}
