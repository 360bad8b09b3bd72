#include "engine/hold.h"

#include <math.h>
#include <stdlib.h>

#include "engine/describe.h"
#include "engine/team.h"

struct zs_hold {
    zs_call_t call;
    zs_list_t link; /* these three are under the guard's lock */
    double granted_at;
    bool was_reported;
    zs_team_t team;
};

void zs_hold_grant(zs_call_t *call)
{
    atomic_store_explicit(&call->state, ZS_CALL_RUNNABLE, memory_order_release);
}

static bool is_granted(void *call)
{
    return atomic_load_explicit(&((zs_call_t *)call)->state, memory_order_acquire) ==
           ZS_CALL_RUNNABLE;
}

static void do_actions(zs_list_t *actions)
{
    zs_list_t ended;

    zs_list_init(&ended);
    zs_vote_do_actions(actions, NULL, &ended);
    zs_calls_complete(&ended);
}

zs_hold_t *zs_hold_take(zs_engine_t *engine, zs_layout_t *ranges)
{
    static const char no_name[ZS_NAME_BYTES];
    zs_hold_t *hold = calloc(1, sizeof *hold);
    zs_list_t actions;

    if (!hold) {
        return NULL;
    }
    zs_call_t *call = &hold->call;
    hold->team.engine = engine;
    hold->team.name = no_name;
    hold->team.state = ZS_TEAM_ALONE;
    call->team = &hold->team;
    call->form = ZS_HOLD;
    call->since = engine->runtime.clock(false);
    call->task = (zs_task_t){.collective = ZS_ALLREDUCE,
                             .ranks = 1,
                             .bytes = ranges->size,
                             .input.layout = ranges,
                             .output.layout = ranges};
    zs_layout_retain(ranges);
    zs_journal_begin(call);

    zs_list_init(&actions);
    zs_guard_enter(&engine->guard, call, &actions);
    do_actions(&actions);
    zs_engine_await(engine, &(zs_wait_t){is_granted, call, INFINITY, true});

    zs_lock(&engine->guard.lock);
    hold->granted_at = engine->runtime.clock(false);
    zs_list_append(&engine->holds, &hold->link);
    atomic_store_explicit(&engine->has_holds, true, memory_order_relaxed);
    zs_unlock(&engine->guard.lock);
    return hold;
}

void zs_hold_release(zs_hold_t *hold)
{
    zs_engine_t *engine = hold->team.engine;
    zs_list_t actions;

    zs_lock(&engine->guard.lock);
    zs_list_remove(&hold->link);
    atomic_store_explicit(&engine->has_holds, !zs_list_is_empty(&engine->holds),
                          memory_order_relaxed);
    zs_unlock(&engine->guard.lock);

    zs_journal_end(&hold->call);
    zs_list_init(&actions);
    zs_guard_leave(&engine->guard, &hold->call, &actions);
    do_actions(&actions);
    zs_layout_release(hold->call.task.output.layout);
    free(hold);
}

typedef struct {
    zs_record_t hold, waiter;
    double seconds;
    bool ends_job;
} stall_t;

/* Needs the guard's lock. */
static bool is_stalling(zs_hold_t *hold, double now, stall_t *stall)
{
    const zs_settings_t *settings = &hold->team.engine->settings;
    const zs_list_t *waiters = &hold->call.place.waiters;

    if (zs_list_is_empty(waiters)) {
        return false;
    }
    const zs_call_t *waiter = ZS_CONTAINER(waiters->next, zs_call_t, place.waiter_link);
    stall->seconds = now - (waiter->since > hold->granted_at ? waiter->since : hold->granted_at);
    stall->ends_job = settings->timeout > 0 && stall->seconds >= settings->timeout;
    if (!stall->ends_job && (hold->was_reported || settings->warn_after == 0 ||
                             stall->seconds < settings->warn_after)) {
        return false;
    }
    /* Either way no other thread says the same. */
    hold->was_reported = true;
    hold->granted_at = stall->ends_job ? now : hold->granted_at;
    zs_record_of(&hold->call, &stall->hold);
    zs_record_of(waiter, &stall->waiter);
    return true;
}

static void report(const zs_engine_t *engine, const stall_t *stall)
{
    zs_text_t text = {0};

    zs_text_add(&text, "zshard: stall in ");
    zs_describe_record(&text, &stall->waiter);
    zs_text_add(&text, ": rank %d of the job has waited %.1f s for ", engine->settings.world_rank,
                stall->seconds);
    zs_describe_record(&text, &stall->hold);
    zs_text_add(&text, ".\nzshard:   Call MPIX_Zshard_guard_release before waiting for anything "
                       "that touches those bytes.\n");
    zs_describe_stall_end(&text, stall->ends_job);
    engine->runtime.print(text.bytes);
    if (stall->ends_job) {
        engine->runtime.end_job();
    }
}

void zs_holds_look(zs_engine_t *engine, double now)
{
    stall_t stall;
    bool is_due = false;

    zs_lock(&engine->guard.lock);
    ZS_LIST_EACH (link, &engine->holds) {
        is_due = is_due || is_stalling(ZS_CONTAINER(link, zs_hold_t, link), now, &stall);
    }
    zs_unlock(&engine->guard.lock);
    if (is_due) {
        report(engine, &stall);
    }
}
