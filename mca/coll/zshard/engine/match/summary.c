#include "engine/match/summary.h"

#include <stdlib.h>

#include "algorithms/across/doubling.h"
#include "engine/guard/repeat.h"
#include "engine/log/describe.h"

static size_t ranks_in(const zs_hosts_t *hosts, zs_run_of_hosts_t run)
{
    return (size_t)(hosts->first[run.end] - hosts->first[run.first]);
}

size_t zs_summary_most_bytes(const zs_team_t *team)
{
    return sizeof(zs_summary_t) +
           zs_max(ZS_DOUBLING_GATHER_BYTES, (size_t)team->ranks * sizeof(zs_signature_t));
}

static bool is_retry(const zs_summary_t *summary)
{
    return summary->flags & ZS_SUMMARY_RETRY;
}

/* For one without a retry request, which agrees with this rank's call unless it has a status. */
static size_t data_bytes_of(const zs_call_t *call, const zs_summary_t *summary,
                            zs_run_of_hosts_t run)
{
    const zs_hosts_t *hosts = call->team->terms.hosts;
    size_t bytes = zs_task_is_from_root(&call->task) ? summary->root_bytes : call->task.bytes;

    if (summary->status != ZS_OK) {
        return ranks_in(hosts, run) * sizeof(zs_signature_t);
    }
    zs_plan_t plan = zs_plan(&call->task, &call->team->terms, (zs_offers_t){.bytes = bytes});

    return call->says != ZS_SAYS_CLOSING && plan.algorithm == &zs_doubling
               ? zs_doubling_bytes(&call->task, hosts, bytes, run.first, run.end)
               : 0;
}

/* Returns a copy with room for its data. */
static zs_summary_t *with_room(const zs_call_t *call, zs_summary_t head, zs_run_of_hosts_t run)
{
    head.data_bytes = is_retry(&head) ? 0 : data_bytes_of(call, &head, run);
    zs_summary_t *summary = malloc(zs_summary_bytes(&head));
    if (summary) {
        *summary = head;
    }
    return summary;
}

/* `high` is of later ranks. */
static void absorb(zs_summary_t *low, const zs_summary_t *high)
{
    zs_status_t status = zs_status_worse(low->status, high->status);
    bool same_output = low->flags & high->flags & ZS_SUMMARY_SAME_OUTPUT &&
                       zs_digest_equal(low->output, high->output);

    status = zs_status_worse(status, zs_signatures_difference(&low->signature, &high->signature));
    low->status =
        status == ZS_OK && (low->flags ^ high->flags) & ZS_SUMMARY_ORDERED ? ZS_ERR_OP : status;
    if (!is_retry(low)) {
        low->retry_request = high->retry_request;
    }
    low->flags = ((low->flags | high->flags) & ~ZS_SUMMARY_SAME_OUTPUT) |
                 (same_output ? ZS_SUMMARY_SAME_OUTPUT : 0);
    low->root_bytes = zs_max(low->root_bytes, high->root_bytes);
    low->largest_bytes = zs_max(low->largest_bytes, high->largest_bytes);
    low->chunk_bytes = zs_min(low->chunk_bytes, high->chunk_bytes);
    low->inputs = zs_digests_add(low->inputs, high->inputs);
}

static zs_summary_t summary_of_rank(const zs_call_t *call, int local_rank)
{
    const zs_header_t *header = &call->match->peers[local_rank].header;
    const zs_pipe_t *pipe = call->match->exec.pipes[local_rank];
    const zs_signature_t *signature = &header->signature;
    int rank = zs_team_rank_at(call->team, local_rank);
    bool is_root = zs_signature_is_roots(signature, rank);
    zs_summary_t summary = {
        .magic = ZS_SUMMARY_MAGIC,
        .flags = call->task.reduction.is_ordered && call->task.bytes > 0 ? ZS_SUMMARY_ORDERED : 0,
        .status = signature->fault,
        .signature = *signature,
        .root_bytes = is_root ? signature->bytes : 0,
        .largest_bytes = signature->bytes,
        .chunk_bytes = pipe ? pipe->chunk_bytes : 0};

    summary.flags |= signature->offer & ZS_OFFER_CLOSING ? ZS_SUMMARY_CLOSING : 0;
    if (signature->offer & ZS_OFFER_RETRY) {
        summary.flags |= ZS_SUMMARY_RETRY;
        summary.retry_request = header->retry_request;
    } else if (signature->offer & ZS_OFFER_DIGESTS) {
        summary.flags |= ZS_SUMMARY_REPEATS | ZS_SUMMARY_SAME_OUTPUT;
        summary.inputs = zs_digest_of_shard(rank, header->input);
        summary.output = header->output;
    }
    return summary;
}

zs_summary_t *zs_summary_of_host(zs_call_t *call)
{
    const zs_team_t *team = call->team;
    zs_exec_t *exec = &call->match->exec;
    zs_summary_t head = summary_of_rank(call, 0);

    for (int local_rank = 1; local_rank < team->local_size; local_rank++) {
        zs_summary_t next = summary_of_rank(call, local_rank);
        absorb(&head, &next);
    }
    zs_summary_t *summary = with_room(
        call, head, (zs_run_of_hosts_t){team->terms.hosts->own, team->terms.hosts->own + 1});
    if (!summary || summary->data_bytes == 0) {
        return summary;
    }
    if (summary->status != ZS_OK) {
        for (int local_rank = 0; local_rank < team->local_size; local_rank++) {
            ((zs_signature_t *)zs_summary_data(summary))[local_rank] =
                *call->match->signatures[local_rank];
        }
    } else {
        memcpy(exec->pieces, exec->wholes, (size_t)team->local_size * sizeof(void *));
        zs_doubling_collect(&call->task, team->terms.hosts, exec->pieces, zs_summary_data(summary),
                            summary->data_bytes);
    }
    return summary;
}

/* A run without a mismatch has kept only one signature. Returns the end of those that it wrote. */
static zs_signature_t *list_signatures(zs_signature_t *to, const zs_summary_t *summary,
                                       size_t ranks)
{
    const zs_signature_t *listed = (const zs_signature_t *)zs_summary_data(summary);

    for (size_t i = 0; i < ranks; i++) {
        to[i] = summary->status != ZS_OK ? listed[i] : summary->signature;
    }
    return to + ranks;
}

static zs_collected_t collected_in(const zs_hosts_t *hosts, const zs_summary_t *summary,
                                   zs_run_of_hosts_t run)
{
    return (zs_collected_t){zs_summary_data(summary), summary->data_bytes,
                            (int)ranks_in(hosts, run)};
}

zs_summary_t *zs_summary_join(const zs_call_t *call, const zs_summary_t *low,
                              zs_run_of_hosts_t low_run, const zs_summary_t *high,
                              zs_run_of_hosts_t high_run)
{
    const zs_hosts_t *hosts = call->team->terms.hosts;
    zs_summary_t head = *low;

    absorb(&head, high);
    zs_summary_t *summary = with_room(call, head, (zs_run_of_hosts_t){low_run.first, high_run.end});
    if (!summary || summary->data_bytes == 0) {
        return summary;
    }
    if (summary->status != ZS_OK) {
        zs_signature_t *to = (zs_signature_t *)zs_summary_data(summary);
        list_signatures(list_signatures(to, low, ranks_in(hosts, low_run)), high,
                        ranks_in(hosts, high_run));
    } else {
        zs_doubling_join(&call->task, zs_summary_data(summary), collected_in(hosts, low, low_run),
                         collected_in(hosts, high, high_run));
    }
    return summary;
}

static bool is_sound(const zs_signature_t *signature)
{
    return signature->collective < ZS_COLLECTIVE_COUNT && signature->fault <= ZS_ERR_UNREACHABLE &&
           signature->type < ZS_TYPE_COUNT && signature->op < ZS_OP_COUNT;
}

/* Whether it says what this rank would have it say, if the two agree. */
static bool fits_call(const zs_call_t *call, const zs_summary_t *summary, zs_run_of_hosts_t run)
{
    const zs_task_t *task = &call->task;
    zs_signature_t own = zs_signature_of(task, call->fault);
    bool is_ordered = task->reduction.is_ordered && task->bytes > 0;
    bool has_root = zs_task_is_from_root(task) &&
                    zs_doubling_bytes(task, call->team->terms.hosts, 1, run.first, run.end) > 0;

    /* Then the join has a status, and uses none of its data. An outcome includes ours. */
    if (!zs_signatures_agree(&own, &summary->signature) ||
        is_ordered != !!(summary->flags & ZS_SUMMARY_ORDERED)) {
        return run.end - run.first < call->team->terms.hosts->count;
    }
    return (has_root || summary->root_bytes == 0) &&
           summary->data_bytes == data_bytes_of(call, summary, run);
}

bool zs_summary_is_sound(const zs_call_t *call, const void *bytes, size_t length,
                         zs_run_of_hosts_t run)
{
    const zs_summary_t *summary = bytes;

    if (length < sizeof *summary || summary->magic != ZS_SUMMARY_MAGIC ||
        summary->data_bytes != length - sizeof *summary || summary->flags & ~ZS_SUMMARY_ALL_FLAGS ||
        summary->status > ZS_ERR_UNREACHABLE || !is_sound(&summary->signature) ||
        summary->root_bytes > PTRDIFF_MAX / 2 ||
        (summary->chunk_bytes != 0 && summary->chunk_bytes < ZS_RESERVE_CHUNK)) {
        return false;
    }
    if (is_retry(summary)) {
        return true;
    }
    if (summary->status == ZS_OK) {
        return fits_call(call, summary, run);
    }
    bool sound = summary->data_bytes == data_bytes_of(call, summary, run);
    for (size_t i = 0; sound && i < ranks_in(call->team->terms.hosts, run); i++) {
        sound = is_sound((const zs_signature_t *)zs_summary_data(summary) + i);
    }
    return sound;
}

void zs_summary_tell(const zs_call_t *call, const zs_summary_t *outcome, const char *data)
{
    zs_team_t *team = call->team;
    const zs_signature_t **by_rank =
        outcome->data_bytes > 0 ? malloc((size_t)team->ranks * sizeof(void *)) : NULL;

    for (int place = 0; by_rank && place < team->ranks; place++) {
        by_rank[team->terms.hosts->ranks[place]] = (const zs_signature_t *)data + place;
    }
    if (by_rank) {
        zs_signatures_tell(team, call->id, by_rank, outcome->status, team->rank == 0);
    } else if (team->rank == 0) {
        zs_say(team, "a mismatch or a rank's fault in this %s, and no memory to tell more.",
               zs_collectives[call->task.collective].name);
    }
    free(by_rank);
}
