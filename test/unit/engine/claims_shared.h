/* What the tests of the guard's table share: tasks to claim, and wrappers that count or refuse. */
#ifndef ZS_TEST_UNIT_CLAIMS_SHARED_H
#define ZS_TEST_UNIT_CLAIMS_SHARED_H

#include "engine/base/claims/claims.h"
#include "test/support/unit.h"

enum { ZS_TEST_RANKS = 4 };

/* The table never touches the bytes, so the addresses in these tasks are made up. */
typedef struct {
    zs_task_t task;
    size_t starts[ZS_TEST_RANKS + 1];
    ptrdiff_t displacements[ZS_TEST_RANKS];
    zs_claim_t claim;
} zs_test_call_t;

typedef struct {
    bool refuse_memory;
    uint64_t allocations; /* asked for, granted or not */
    uint64_t steps;       /* strided ranges walked, skipped along or compared */
} zs_test_probe_t;

extern zs_test_probe_t zs_test_probe;

static inline void zs_test_claim(zs_claims_t *claims, zs_test_call_t *call, uint64_t position)
{
    /* The table's part of a claim starts as rubbish. */
    memset(&call->claim, 0xa5, sizeof call->claim);
    call->claim.task = &call->task;
    call->claim.position = position;
    call->claim.reads = true;
    zs_claims_add(claims, &call->claim);
}

static inline void zs_test_unclaim(zs_claims_t *claims, zs_test_call_t *call)
{
    zs_claims_remove(claims, &call->claim);
    zs_layout_release(call->task.input.layout);
    zs_layout_release(call->task.output.layout);
}

TCase *zs_test_claims_exact(void);
TCase *zs_test_claims_cost(void);

#endif
