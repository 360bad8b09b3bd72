/* A process's engine: its settings, its memory, and progress over its teams. */
#include <stdlib.h>
#include <time.h>

#include "engine/devices.h"
#include "engine/hold.h"
#include "engine/nap.h"
#include "engine/network.h"
#include "engine/progress_thread.h"
#include "engine/revocation.h"
#include "engine/streams.h"
#include "engine/watchdog.h"

enum { BOARD_SEGMENT = 1 << 20, BUCKET_SEGMENT = 4 << 20 };

static const double TRIM_PERIOD = 0.1;
static const double PATIENCE_AT_EXIT = 5;

double zs_now(void)
{
    return zs_read_clock(CLOCK_MONOTONIC_COARSE);
}

static void resolve_settings(zs_settings_t *settings, const zs_topology_t *host)
{
    size_t ranks = (size_t)settings->local_ranks;

    if (settings->bucket_limit == ZS_AUTO) {
        settings->bucket_limit = host->memory_bytes / ranks / 4;
    }
    settings->staging_size = settings->staging_size / ZS_LINE_PAIR * ZS_LINE_PAIR;
}

zs_engine_t *zs_engine_create(const zs_settings_t *settings, const zs_runtime_t *runtime,
                              zs_tl_t *tl)
{
    zs_engine_t *engine = calloc(1, sizeof *engine);

    if (!engine) {
        return NULL;
    }
    if (settings->threads) {
        zs_allow_threads();
    }
    engine->settings = *settings;
    engine->runtime = *runtime;
    engine->tl = tl;
    engine->device_bucket_limit = settings->bucket_limit;
    if (!zs_journal_open(engine)) {
        free(engine);
        return NULL;
    }
    zs_topology_load(&engine->topology);
    resolve_settings(&engine->settings, &engine->topology);
    pthread_mutex_init(&engine->notices_lock, NULL);
    engine->crowded = settings->runtime_yields || settings->local_ranks > engine->topology.cpus;

    const zs_topology_t *host = &engine->topology;
    size_t staging = engine->settings.staging_size;
    zs_arena_init(&engine->boards, tl, host, BOARD_SEGMENT, SIZE_MAX);
    zs_arena_init(&engine->staging, tl, host, staging, staging);
    zs_arena_init(&engine->buckets, tl, host, BUCKET_SEGMENT, engine->settings.bucket_limit);
    engine->buckets.sharers = settings->local_ranks;
    engine->boards.pinned_idle = engine->buckets.pinned_idle = settings->cuda_idle;
    zs_lock_init(&engine->lock);
    zs_list_init(&engine->teams);
    zs_list_init(&engine->busy_teams);
    zs_list_init(&engine->revoked_teams);
    zs_list_init(&engine->holds);
    zs_guard_init(&engine->guard);
    zs_lock_init(&engine->streams.lock);
    zs_list_init(&engine->streams.awaiting);
    zs_list_init(&engine->streams.delayed);
    return engine;
}

const zs_presence_t *zs_engine_presence(const zs_engine_t *engine)
{
    return &engine->presence;
}

/*
 * A broadcast's root can be done before a receiver has mapped its bucket. MPI_Finalize normally
 * waits for that receiver, but can be told not to. Nor may device memory be freed while a peer has
 * it mapped. A call that a peer abandoned must not hang us.
 */
static void await_bucket_readers(zs_engine_t *engine)
{
    const struct timespec nap = {.tv_nsec = 1000000};
    double deadline = zs_now() + PATIENCE_AT_EXIT;

    while ((zs_arena_has_readers(&engine->buckets) ||
            !zs_devices_trim(engine, engine->runtime.clock(false), 0)) &&
           zs_now() < deadline) {
        nanosleep(&nap, NULL);
        zs_engine_free_revoked(engine, false);
    }
}

void zs_engine_destroy(zs_engine_t *engine)
{
    if (engine->thread) {
        zs_progress_thread_destroy(engine);
    }
    await_bucket_readers(engine);
    if (engine->traced && engine->traced[0].process.world_rank == engine->settings.world_rank) {
        zs_trace_write(engine, engine->settings.trace);
    }
    free(engine->traced);
    zs_network_close(engine);
    ZS_LIST_EACH (link, &engine->teams) {
        zs_team_destroy(ZS_CONTAINER(link, zs_team_t, member));
    }
    zs_engine_free_revoked(engine, true);
    zs_devices_destroy(engine);
    zs_arena_destroy(&engine->buckets);
    zs_arena_destroy(&engine->staging);
    zs_arena_destroy(&engine->boards);
    if (engine->settings.device_memory) {
        engine->settings.device_memory->close();
    }
    zs_topology_unload(&engine->topology);
    zs_journal_close(engine);
    pthread_mutex_destroy(&engine->notices_lock);
    zs_lock_destroy(&engine->streams.lock);
    zs_guard_destroy(&engine->guard);
    zs_lock_destroy(&engine->lock);
    free(engine);
}

void zs_engine_drop_empty_calls(zs_engine_t *engine)
{
    engine->settings.empty_calls = false;
}

/* Two threads may both find it due, which is harmless. */
static void give_back_idle_memory(zs_engine_t *engine, double now)
{
    zs_arena_heed_surplus(&engine->buckets);
    if (now >= atomic_load_explicit(&engine->next_trim, memory_order_relaxed)) {
        atomic_store_explicit(&engine->next_trim, now + TRIM_PERIOD, memory_order_relaxed);
        zs_engine_free_revoked(engine, false);
        zs_arena_heed_shortage(&engine->buckets, now);
        zs_arena_trim(&engine->buckets, now, engine->settings.bucket_idle);
        zs_devices_trim(engine, now, engine->settings.cuda_idle);
        zs_arena_trim(&engine->boards, now, engine->settings.bucket_idle);
    }
}

/* Under the engine's lock. */
static void add_to_busy_count(zs_engine_t *engine, int change)
{
    size_t count = atomic_load_explicit(&engine->busy_count, memory_order_relaxed);

    atomic_store_explicit(&engine->busy_count, count + (size_t)change, memory_order_relaxed);
}

void zs_engine_list_team(zs_team_t *team)
{
    zs_engine_t *engine = team->engine;

    team->listed = true;
    zs_lock(&engine->lock);
    zs_list_append(&engine->busy_teams, &team->busy_link);
    add_to_busy_count(engine, 1);
    zs_unlock(&engine->lock);
}

/* The team stays `listed` while it is off the list, which keeps zs_team_close() from freeing it. */
static zs_team_t *take_busy_team(zs_engine_t *engine)
{
    zs_lock(&engine->lock);
    zs_list_t *link = zs_list_pop(&engine->busy_teams);
    add_to_busy_count(engine, link ? -1 : 0);
    zs_unlock(&engine->lock);
    return link ? ZS_CONTAINER(link, zs_team_t, busy_link) : NULL;
}

static void put_back(zs_team_t *team)
{
    zs_lock(&team->lock);
    bool closed = team->closed;
    team->listed = false;
    zs_team_keep_advancing(team);
    zs_unlock(&team->lock);
    if (closed) {
        zs_team_destroy(team);
    }
}

int zs_engine_progress(zs_engine_t *engine)
{
    double now = engine->runtime.clock(false);
    bool moved = atomic_load_explicit(&engine->guard.has_contested, memory_order_relaxed) &&
                 zs_vote_refuse_one(engine);
    bool is_background = engine->thread && zs_progress_thread_is_caller();
    zs_team_t *team;

    if (engine->thread && !is_background) {
        zs_progress_thread_stand_by(engine);
    }
    if (atomic_load_explicit(&engine->streams.is_awaited, memory_order_relaxed)) {
        moved |= zs_streams_progress(engine);
    }
    if (engine->net) {
        moved |= zs_network_progress(
            engine, atomic_load_explicit(&engine->busy_count, memory_order_relaxed) > 0, now);
    }
    for (size_t left = atomic_load_explicit(&engine->busy_count, memory_order_relaxed);
         left > 0 && (team = take_busy_team(engine)); left--) {
        moved |= zs_team_progress(team);
        /* A call is not stalled while the program has other things to do. */
        if (!is_background) {
            zs_watchdog_look(team, now);
        } else if (team->state == ZS_TEAM_UNMET) {
            zs_progress_thread_await_contact(engine);
        }
        put_back(team);
    }
    if (!is_background) {
        zs_holds_watch(engine, now);
    }
    give_back_idle_memory(engine, now);
    if (moved) {
        unsigned moves = atomic_load_explicit(&engine->moves, memory_order_relaxed);
        atomic_store_explicit(&engine->moves, moves + 1, memory_order_relaxed);
    }
    return engine->thread && !is_background ? zs_progress_thread_relieve(engine, moved) : moved;
}
