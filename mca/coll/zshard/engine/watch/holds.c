/* The watchdog leaves a held call to the one in front, so a hold must explain its own stall. */
#include "engine/guard/hold.h"
#include "engine/log/describe.h"
#include "engine/watch/watchdog.h"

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
