#include "engine/core/post/submit.h"

#include "engine/core/advance.h"
#include "engine/core/post/burst.h"
#include "engine/core/post/devices.h"
#include "engine/core/post/feed.h"
#include "engine/core/post/steps.h"
#include "engine/core/work.h"
#include "engine/device/queues.h"
#include "engine/guard/repeat.h"
#include "engine/log/journal.h"
#include "engine/match/publish.h"
#include "engine/net/wireup.h"
#include "engine/run/bucket.h"
#include "engine/run/run.h"

enum { MANY_CALLS = 256 };

static void drop_reads(zs_call_t *call, zs_work_t *work)
{
    if (call->source == ZS_FROM_COPY && call->place.entered && !call->feed.is_on) {
        zs_guard_drop_reads(&call->team->engine->guard, call, &work->actions);
    }
}

/* The guard has let the call in. Needs the lock, and lets go of it while it copies. */
static void go(zs_call_t *call, zs_work_t *work)
{
    zs_team_t *team = call->team;

    if (team->ranks == 1) {
        zs_unlock(&team->lock);
        zs_status_t status = zs_run_alone(call);
        zs_lock(&team->lock);
        zs_call_end(call, status, work);
        return;
    }
    if (call->source == ZS_FROM_COPY &&
        (call->device.is_ahead ||
         !(zs_team_can_publish(team) && zs_call_plan(call).protocol == ZS_IN_SLOT))) {
        uint64_t ticket =
            zs_feed_applies(call) && zs_team_can_publish(team) ? team->published + 1 : 0;
        zs_unlock(&team->lock);
        if (ticket) {
            zs_feed_begin(call, ticket);
        } else {
            zs_call_fill_bucket(call);
        }
        zs_lock(&team->lock);
    }
    zs_call_enqueue(call);
    if (call->device.is_ahead) {
        zs_copier_begin(call);
    } else {
        drop_reads(call, work);
    }
}

/* Needs the lock. */
static void defer(zs_call_t *call, zs_work_t *work)
{
    /* A repeat's input must be copied even in place: the program may reuse the first's output. */
    call->place.wants_copy =
        call->form != ZS_BLOCKING && (call->source == ZS_FROM_COPY || call->is_repeat);
    call->place.wants_digests = call->is_repeat;
    call->source = ZS_FROM_BUFFER;
    zs_guard_enter(&call->team->engine->guard, call, &work->actions);
    /* Otherwise the call has a blocker, and its actions may soon be another thread's. */
    if (work->actions.previous == &call->place.action_link) {
        call->device.copies_in_post = true;
    }
    zs_call_hold(call);
}

/* Needs the lock, and may let go of it for a while. */
static void submit(zs_call_t *call, zs_work_t *work)
{
    zs_team_t *team = call->team;
    bool gathers = zs_post_can_be_repeated(call);

    zs_call_enrol(call);
    zs_journal_begin(call);
    zs_post_count(call, zs_has_threads());
    call->is_repeat = gathers && !call->device.is_ahead && zs_repeat_find(call);
    if (call->is_repeat) {
        zs_count(team->engine, ZS_COUNT_REPEATED_GATHERS, 1);
    }

    if (!call->is_repeat && (call->device.is_ahead || !zs_call_awaits_stream(call)) &&
        zs_post_try_guard(call)) {
        call->device.copies_in_post = call->device.is_ahead;
        go(call, work);
    } else {
        defer(call, work);
    }
    if (gathers && (call->form != ZS_BLOCKING || call->is_repeat)) {
        zs_repeat_register(call);
    }
}

/* The call's header is out, and may name a block. Needs the lock. */
static void take_over_small(zs_call_t *call, zs_work_t *work)
{
    if (call->whole && call->form != ZS_BLOCKING) {
        zs_call_stage_own_shard(call);
    }
    zs_call_enrol(call);
    zs_call_move(call, ZS_CALL_PUBLISHED);
    zs_journal_reopen(call);
    if (!call->place.entered) {
        zs_post_try_guard(call);
    }
    drop_reads(call, work);
}

static void start(zs_call_t *call, void (*enter)(zs_call_t *call, zs_work_t *work))
{
    zs_team_t *team = call->team;
    zs_work_t work;

    zs_work_init(&work);
    enter(call, &work);
    bool acts = work.actions.previous == &call->place.action_link;
    zs_team_advance(team, &work);
    bool is_fed = call->feed.is_on;
    bool steps = zs_burst_takes_first_step(call);
    size_t unfinished = team->unfinished;
    /* Progress looks at every pending call, so with many it is that much rarer. */
    bool is_due = (team->posts / ZS_POSTS_PER_PROGRESS) % (1 + unfinished / MANY_CALLS) == 0;
    bool owes_progress = zs_post_leave_team(team) && is_due;
    if (is_fed) {
        zs_feed_run(call);
    } else if (acts) {
        zs_post_prepare_copy(call);
    }
    if (team->state == ZS_TEAM_UNMET) {
        zs_wireup_progress(team);
    }
    zs_work_do(&work);
    if (steps) {
        zs_burst_take_first_step(call, unfinished);
    }
    zs_arena_heed_surplus(&team->engine->buckets);
    if (owes_progress) {
        team->engine->runtime.progress();
    }
}

void zs_submit(zs_call_t *call)
{
    start(call, submit);
}

void zs_submit_published(zs_call_t *call)
{
    start(call, take_over_small);
}
