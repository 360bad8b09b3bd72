#include "memory/trap.h"

#include <stdlib.h>
#include <string.h>

#include "memory/memory.h"
#include "memory/quad.h"
#include "memory/rank_set.h"

void zs_evidence_open(zs_evidence_t *evidence)
{
    if (!evidence->is_found) {
        *evidence =
            (zs_evidence_t){.watch = evidence->watch,
                            .is_found = true,
                            .rank = -1,
                            .element = SIZE_MAX,
                            .culprits = calloc(zs_rank_set_bytes(evidence->watch->ranks), 1)};
        *evidence->watch->alarm = true;
    }
}

void zs_evidence_accuse(zs_evidence_t *evidence, int rank, size_t element)
{
    zs_evidence_open(evidence);
    if (element < evidence->element || (element == evidence->element && rank < evidence->rank)) {
        evidence->element = element;
        evidence->rank = rank;
    }
    if (evidence->culprits) {
        zs_set_add(evidence->culprits, rank);
    }
}

#define DEFINE_TEST(name, real)                                                                    \
    static bool name(zs_op_t op, const char *element, size_t parts)                                \
    {                                                                                              \
        bool is_so = false;                                                                        \
        for (size_t part = 0; part < parts; part++) {                                              \
            real value;                                                                            \
            memcpy(&value, element + part * sizeof value, sizeof value);                           \
            is_so |=                                                                               \
                zs_op_takes_infinities(op) ? __builtin_isnan(value) : !__builtin_isfinite(value);  \
        }                                                                                          \
        return is_so;                                                                              \
    }

DEFINE_TEST(floats_are_so, float)
DEFINE_TEST(doubles_are_so, double)
DEFINE_TEST(long_doubles_are_so, long double)
DEFINE_TEST(quads_are_so, zs_quad_t)

bool zs_is_nonfinite(zs_type_t type, zs_op_t op, const void *element)
{
    uint64_t halves = 0;

    switch (type) {
    case ZS_TYPE_FLOAT16:
    case ZS_TYPE_BFLOAT16:
    case ZS_TYPE_FLOAT16_COMPLEX:
        memcpy(&halves, element, zs_type_size(type));
        return ZS_PAST_LIMIT(halves, zs_limit_of(type, op)) != 0;
    case ZS_TYPE_FLOAT:
    case ZS_TYPE_FLOAT_INT:
    case ZS_TYPE_FLOAT_FLOAT:
    case ZS_TYPE_FLOAT_COMPLEX:
        return floats_are_so(op, element, 1 + (type == ZS_TYPE_FLOAT_COMPLEX));
    case ZS_TYPE_DOUBLE:
    case ZS_TYPE_DOUBLE_INT:
    case ZS_TYPE_DOUBLE_DOUBLE:
    case ZS_TYPE_DOUBLE_COMPLEX:
        return doubles_are_so(op, element, 1 + (type == ZS_TYPE_DOUBLE_COMPLEX));
    case ZS_TYPE_LONG_DOUBLE:
    case ZS_TYPE_LONG_DOUBLE_INT:
    case ZS_TYPE_LONG_DOUBLE_COMPLEX:
        return long_doubles_are_so(op, element, 1 + (type == ZS_TYPE_LONG_DOUBLE_COMPLEX));
    case ZS_TYPE_QUAD:
    case ZS_TYPE_QUAD_COMPLEX:
        return quads_are_so(op, element, 1 + (type == ZS_TYPE_QUAD_COMPLEX));
    default:
        return false;
    }
}

/* A part whose high limb is in use is a finite float, whatever its low limb looks like. */
static bool limbs_are_nonfinite(const zs_trap_t *trap, const char *element)
{
    uint16_t low[2] = {0};
    uint16_t high[2] = {0};

    memcpy(low, element, zs_type_size(trap->type));
    memcpy(high, element + trap->partial.spacing, zs_type_size(trap->type));
    return zs_is_nonfinite(trap->type, trap->op,
                           (const uint16_t[]){high[0] ? 0 : low[0], high[1] ? 0 : low[1]});
}

/* The index of the first, or else the count. */
static size_t find(const zs_trap_t *trap, int input)
{

    const zs_limit_t limit = zs_limit_of(trap->type, trap->op);
    const char *from = trap->in[input];
    size_t size = zs_type_size(trap->type);
    size_t bytes = trap->count * size;
    bool has_limbs = input < trap->partial.inputs && trap->partial.extra_limbs > 0;

    for (size_t at = 0; at < bytes;) {
        if (limit.signs) {
            at += trap->evidence->watch->memory->skip_finite(from + at, bytes - at, limit);
            at -= at % size;
        }
        for (size_t end = at + sizeof(uint64_t); at < end && at < bytes; at += size) {
            if (has_limbs ? limbs_are_nonfinite(trap, from + at)
                          : zs_is_nonfinite(trap->type, trap->op, from + at)) {
                return at / size;
            }
        }
    }
    return trap->count;
}

bool zs_trap_look(const zs_trap_t *trap)
{
    const zs_sources_t *sources = &trap->sources;
    bool has_any = false;

    for (int input = 0; input < trap->inputs; input++) {
        size_t index = find(trap, input);

        has_any |= index < trap->count;
        if (index < trap->count && input >= sources->partials) {
            zs_evidence_accuse(trap->evidence,
                               zs_source_rank(sources->ranks, input - sources->partials),
                               sources->offset / zs_type_size(trap->type) + index);
        }
    }
    return has_any;
}

void zs_trap_fire(zs_trap_t *trap)
{
    if (trap && trap->evidence) {
        zs_evidence_open(trap->evidence);
        if (!zs_trap_look(trap)) {
            trap->evidence->has_overflow = true;
        }
        trap->evidence = NULL;
    }
}
