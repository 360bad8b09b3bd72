#include "engine/describe.h"

#include <inttypes.h>

#include "engine/board.h"
#include "engine/call.h"

enum { MOST_RANGES = 16 };

static void describe_reduction(zs_text_t *text, const zs_signature_t *signature)
{
    size_t size = zs_type_size(signature->type);

    if (size > 0) {
        zs_text_add(text, "%" PRIu64 " x %s", signature->bytes / size,
                    zs_type_name(signature->type));
    } else {
        zs_text_add(text, "%" PRIu64 " bytes", signature->bytes);
    }
    zs_text_add(text, ", %s", zs_op_name(signature->op));
}

void zs_describe_arguments(zs_text_t *text, const zs_signature_t *signature)
{
    if (signature->collective == ZS_BARRIER) {
        return;
    }
    if (signature->collective == ZS_BCAST) {
        zs_text_add(text, "%" PRIu64 " bytes, root %" PRIu32, signature->bytes, signature->shape);
        if (zs_bcast_mark(signature) == ZS_MARK_COUNTED) {
            zs_text_add(text, ", by MPIX_Zshard_bcast");
        } else if (zs_bcast_mark(signature) != ZS_MARK_PLAIN) {
            zs_text_add(text, ", in tensors with hash %04x", zs_bcast_mark(signature));
        }
        if (zs_bcast_mark(signature) < ZS_LEAST_LIST_MARK && signature->op != 0) {
            zs_text_add(text, ", type tag %d", signature->op);
        }
        return;
    }
    bool is_list = signature->shape & ZS_SHAPE_RAGGED && signature->shape & ZS_SHAPE_LIST;
    bool ragged = signature->shape & ZS_SHAPE_RAGGED && !is_list;
    if (signature->bytes == 0) {
        zs_text_add(text, "empty");
    } else if (signature->collective == ZS_ALLGATHER) {
        zs_text_add(text, "%s%" PRIu64 " bytes a rank", ragged ? "up to " : "", signature->bytes);
    } else {
        describe_reduction(text, signature);
    }
    if (is_list) {
        zs_text_add(text, ", in tensors with hash %08" PRIx32, signature->shape);
    } else if (ragged) {
        zs_text_add(text, ", ragged counts with hash %08" PRIx32, signature->shape);
    } else if (signature->shape != 0 && signature->op == ZS_OP_USER) {
        zs_text_add(text, " on elements of %" PRIu32 " bytes", signature->shape);
    } else if (signature->shape != 0) {
        zs_text_add(text, ", type tag %" PRIu32, signature->shape);
    }
}

void zs_describe_id(zs_text_t *text, uint64_t id)
{
    id &= ~ZS_ATTEMPT_BIT;
    if (id & ZS_PERSISTENT_BIT) {
        zs_text_add(text, "start %" PRIu32 " of persistent request %" PRIu64, (uint32_t)id,
                    ((id & ~ZS_PERSISTENT_BIT) >> 32) + 1);
    } else {
        zs_text_add(text, "call %" PRIu64, id + 1);
    }
}

void zs_describe_record(zs_text_t *text, const zs_record_t *record)
{
    if (record->form == ZS_HOLD) {
        zs_text_add(text, "the program's hold of %" PRIu64 " bytes", record->signature.bytes);
        return;
    }
    zs_text_add(text, "%s%s", record->form == ZS_NONBLOCKING ? "i" : "",
                zs_collective_name(record->signature.collective));
    if (record->signature.collective != ZS_BARRIER) {
        zs_text_add(text, " (");
        zs_describe_arguments(text, &record->signature);
        zs_text_add(text, ")");
    }
    zs_text_add(text, ", ");
    zs_describe_id(text, record->id);
    zs_text_add(text, " on ");
    zs_text_quote(text, record->comm);
}

void zs_describe_ranks(zs_text_t *text, int ranks, bool (*is_member)(const void *context, int rank),
                       const void *context)
{
    int members = 0;
    int ranges = 0;

    for (int rank = 0; rank < ranks; rank++) {
        members += is_member(context, rank);
    }
    zs_text_add(text, members == 1 ? "rank" : "ranks");
    for (int rank = 0; rank < ranks && ranges < MOST_RANGES; rank++) {
        if (is_member(context, rank)) {
            int first = rank;
            while (rank + 1 < ranks && is_member(context, rank + 1)) {
                rank++;
            }
            zs_text_add(text, "%s %d", ranges++ ? "," : "", first);
            if (rank > first) {
                zs_text_add(text, "-%d", rank);
            }
            members -= rank - first + 1;
        }
    }
    if (members > 0) {
        zs_text_add(text, " and %d more", members);
    }
}

void zs_describe_empty_calls(zs_text_t *text)
{
    zs_text_add(text, "If a rank passed a count of zero, Open MPI dropped its call: "
                      "coll_zshard_empty_calls is off.");
}

void zs_describe_stall_end(zs_text_t *text, bool ends_job)
{
    zs_text_add(text, ends_job ? "zshard:   Ending the job, as coll_zshard_timeout asks.\n"
                               : "zshard:   Still waiting. If ranks may be this late, raise "
                                 "coll_zshard_warn_after.\n");
}
