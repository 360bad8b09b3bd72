#include "engine/core/team.h"

#include <sched.h>
#include <stdlib.h>

#include "engine/core/advance.h"
#include "engine/core/engine.h"
#include "engine/core/leave.h"
#include "engine/core/revocation.h"
#include "engine/core/work.h"
#include "engine/device/nccl_start.h"
#include "engine/log/describe.h"
#include "engine/log/message.h"
#include "engine/match/audit.h"
#include "engine/match/match.h"
#include "engine/net/neighbours.h"
#include "engine/net/wireup.h"

enum {
    LEAST_CHUNK = 16 << 10,
    LARGEST_CHUNK = 128 << 10,
    LEAST_EAGER = 32 << 10,
    LARGEST_EAGER = 256 << 10,
    LARGEST_EAGER_OF_PAIR = 64 << 10
};

/* Only where posts can be fed, or they would just exchange an eager copy for a bucket. */
static bool prefers_swaps(const zs_team_t *team)
{
    const zs_engine_t *engine = team->engine;

    return team->ranks == 2 && engine->settings.swaps && !engine->crowded && !engine->thread;
}

void zs_team_tune(zs_team_t *team, const zs_tuning_t *tuning)
{
    const zs_topology_t *host = &team->engine->topology;

    team->tuning = *tuning;
    /* A whole pipe, and the user's bytes that pass by it, should stay in a core's own cache. */
    if (tuning->chunk_size == ZS_AUTO) {
        team->tuning.chunk_size =
            zs_min(LARGEST_CHUNK, zs_max(LEAST_CHUNK, host->l2_bytes / 2 / ZS_PIPE_DEPTH));
    }
    /* So should an input, its copy and an output. But a swap beats that early, broadcasts aside. */
    if (tuning->eager_size == ZS_AUTO) {
        team->tuning.eager_size = zs_min(LARGEST_EAGER, zs_max(LEAST_EAGER, host->l2_bytes / 4));
    }
    team->terms.eager_bcast_size = team->tuning.eager_size;
    if (tuning->eager_size == ZS_AUTO && prefers_swaps(team)) {
        team->tuning.eager_size = zs_min(LARGEST_EAGER_OF_PAIR, team->tuning.eager_size);
    }
    /* Beyond this, a call's input and output outgrow the caches that are worth writing to. */
    if (tuning->stream_threshold == ZS_AUTO) {
        size_t sharers =
            zs_min((size_t)team->engine->settings.local_ranks, (size_t)host->last_level_cpus);
        size_t share = host->last_level_bytes / sharers * 3 / 4;
        team->tuning.stream_threshold = zs_max(
            host->l2_bytes, host->last_level_is_far ? zs_min(share, 2 * host->l2_bytes) : share);
    }
    team->terms.eager_size = team->tuning.eager_size;
    team->terms.whole_limit = zs_whole_limit(team->ranks, tuning->allreduce_switch);
}

zs_team_t *zs_team_create(zs_engine_t *engine, void *comm, int rank, int ranks)
{
    int neighbours = 0;

    for (int other = 0; other < ranks; other++) {
        neighbours += zs_neighbour_find(engine, engine->runtime.world_rank(comm, other)) != NULL;
    }
    size_t per_member = sizeof(zs_member_t) + 2 * sizeof(void *);
    zs_team_t *team =
        calloc(1, sizeof *team + (size_t)neighbours * per_member + (size_t)ranks * sizeof(int));
    if (!team) {
        return NULL;
    }
    team->engine = engine;
    team->comm = comm;
    team->name = engine->runtime.comm_name(comm);
    team->state = ranks == 1 ? ZS_TEAM_ALONE : ZS_TEAM_UNMET;
    team->rank = rank;
    team->ranks = ranks;
    team->local_size = team->neighbours = neighbours;
    team->writable = ZS_SLOTS;
    team->watch =
        (zs_watch_t){engine->settings.host_memory, ranks, &zs_log_findings(engine->log)->alarm};
    team->window_end = UINT64_MAX;
    team->label = (uint32_t)zs_mix(engine->runtime.comm_id(comm),
                                   (uint64_t)engine->runtime.world_rank(comm, 0));
    zs_team_tune(team, &engine->settings.tuning);
    team->signatures = (const zs_signature_t **)(team->members + neighbours);
    team->inputs = (const void **)(team->signatures + neighbours);
    team->world_ranks = (int *)(team->inputs + neighbours);
    for (int other = 0; other < ranks; other++) {
        team->world_ranks[other] = engine->runtime.world_rank(comm, other);
        team->members_hash =
            (uint32_t)zs_mix(team->members_hash, (uint64_t)team->world_ranks[other]);
    }
    zs_lock_init(&team->lock);
    zs_list_init(&team->pending);
    zs_list_init(&team->queued);
    zs_list_init(&team->running);
    zs_list_init(&team->turns.queue);
    zs_list_init(&team->audits.list);
    zs_list_init(&team->window);
    zs_list_init(&team->beyond_window);
    zs_list_init(&team->admitted);
    zs_table_init(&team->gathers);
    zs_table_init(&team->matches);

    zs_lock(&engine->lock);
    zs_list_append(&engine->teams, &team->member);
    zs_unlock(&engine->lock);
    return team;
}

void zs_team_label_tensors(zs_team_t *team, const char *label)
{
    memset(team->tensor_label, 0, ZS_NAME_BYTES);
    memcpy(team->tensor_label, label, strnlen(label, ZS_NAME_BYTES - 1));
}

void *zs_team_comm(const zs_team_t *team)
{
    return team->comm;
}

/* On one host: a rank that has not made the next call, if this one has left that call. Else -1. */
static int absentee(const zs_team_t *team, bool must_have_left)
{
    for (int rank = 0; !team->terms.hosts && team->checked < team->left_until && rank < team->ranks;
         rank++) {
        if ((!must_have_left || *zs_block_flag(team->control->data, rank)) &&
            !zs_control_header(team->members[rank].control, team->checked)) {
            return rank;
        }
    }
    return -1;
}

bool zs_team_may_be_left(const zs_team_t *team)
{
    return !zs_team_owes_calls(team) || (zs_team_is_ready(team) && absentee(team, true) >= 0);
}

static void warn_of_surplus_call(const zs_team_t *team, int rank)
{
    const zs_header_t *header = &zs_own_control(team)->slots[team->checked % ZS_SLOTS].header;
    zs_text_t id = {0};

    zs_describe_id(&id, header->id);
    zs_warn(team, "rank %d never made %s (%s). All ranks must make the same calls.", rank, id.bytes,
            zs_signature_traits(&header->signature)->name);
}

/* Slower ranks may still be reading the control block, so it is retired like a bucket. */
void zs_team_leave(zs_team_t *team)
{
    if (!zs_team_is_ready(team)) {
        return;
    }
    int absent = absentee(team, false);

    if (absent >= 0) {
        warn_of_surplus_call(team, absent);
    }
    for (int local_rank = 0; local_rank < team->local_size; local_rank++) {
        zs_block_leave(team->members[local_rank].control, team->local_rank);
    }
    zs_team_retire(team, team->control);
    zs_block_give_back(team->reserve);
    team->state = ZS_TEAM_UNREACHABLE;
}

void zs_team_free(zs_team_t *team)
{
    if (!team) {
        return;
    }
    free(team->last_error);
    free(team->contacts);
    if (!zs_team_outlives_revocation(team)) {
        zs_hosts_destroy(team->terms.hosts);
        free(team);
    }
}

void zs_team_destroy(zs_team_t *team)
{
    zs_engine_t *engine = team->engine;
    zs_list_t matches;

    zs_lock(&engine->lock);
    zs_list_remove(&team->member);
    zs_unlock(&engine->lock);

    zs_nccl_close(team);
    zs_team_drop_stand_ins(team);
    free(team->spare_stand_in);
    zs_list_init(&matches);
    zs_table_drain(&team->matches, &matches);
    ZS_LIST_EACH (link, &matches) {
        zs_match_release(team, ZS_CONTAINER(link, zs_match_t, entry.link));
    }
    free(team->spare_match);
    zs_wireup_destroy(team);
    zs_team_leave(team);
    zs_table_destroy(&team->matches);
    zs_table_destroy(&team->gathers);
    zs_lock_destroy(&team->lock);
    zs_team_free(zs_audits_retire(team));
}

void zs_team_close(zs_team_t *team)
{
    zs_work_t work;

    while (team->detached > 0) {
        zs_team_progress(team);
        team->engine->runtime.progress();
        sched_yield();
    }
    zs_work_init(&work);
    zs_lock(&team->lock);
    zs_lock(&team->engine->audit_lock);
    team->name = memcpy(team->last_name, team->name, ZS_NAME_BYTES);
    zs_unlock(&team->engine->audit_lock);
    /* A last look at calls that this rank left early. None of the program's is left to end. */
    if (team->unfinished == (size_t)team->stand_ins) {
        zs_team_advance(team, &work);
    }
    zs_unlock(&team->lock);
    zs_work_do(&work);

    zs_lock(&team->lock);
    team->outlives_comm = true;
    team->closed = !zs_team_owes_calls(team);
    zs_team_keep_advancing(team);

    bool listed = team->listed;

    zs_unlock(&team->lock);
    if (!listed) {
        zs_team_destroy(team);
    }
}
