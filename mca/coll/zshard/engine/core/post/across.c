#include "engine/core/post/across.h"

#include "engine/core/advance.h"
#include "engine/core/leave.h"
#include "engine/core/post/row.h"
#include "engine/core/post/steps.h"
#include "engine/core/post/submit.h"
#include "engine/core/work.h"
#include "engine/log/journal.h"
#include "engine/match/match.h"

/* Whether a call across hosts is small and alone. Needs the lock. */
static bool is_short(zs_call_t *call)
{
    zs_team_t *team = call->team;

    return call->form == ZS_BLOCKING && team->unfinished == 0 &&
           zs_task_largest_input(&call->task) <= ZS_SLOT_PAYLOAD && team->gathers.count == 0 &&
           !call->device.is_used && zs_team_can_publish(team) && zs_post_try_guard(call);
}

/*
 * The short path across hosts. The poster matches the call itself, and takes it past the team's
 * queues and window, so that its packets leave at once. Needs the lock, and lets go of it.
 */
static void start_short(zs_call_t *call)
{
    zs_team_t *team = call->team;
    int spins = team->engine->crowded ? 0 : ZS_SMALL_SPINS;
    bool is_matched;

    zs_call_enrol(call);
    zs_journal_begin(call);
    zs_post_count(call, zs_has_threads());
    zs_call_move(call, ZS_CALL_PUBLISHED);
    zs_call_publish(call);
    while (!(is_matched = zs_match_next(team, false, &(bool){false}) != NULL) && spins-- > 0) {
        zs_pause();
    }
    if (is_matched) {
        /* Only now may it tell the others that it has read their headers. */
        zs_match_next(team, false, &(bool){false});
        call->match->is_admitted = true;
        zs_call_move(call, ZS_CALL_RUNNING);
    }
    if (zs_post_leave_team(team)) {
        team->engine->runtime.progress();
    }
}

/* Needs the lock, and lets go of it. Returns whether the call is over. */
static bool leave_to_stand_in(zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_work_t work;

    zs_journal_begin(call);
    zs_post_count(call, zs_has_threads());
    zs_work_init(&work);

    bool is_over = zs_leave_across(call, &work);
    bool owes_progress = zs_post_leave_team(team);

    zs_work_do(&work);
    if (!is_over) {
        zs_team_progress(team);
    }
    if (owes_progress) {
        team->engine->runtime.progress();
    }
    return is_over;
}

bool zs_across_start(zs_call_t *call)
{
    if (zs_leave_applies_across(call) && zs_post_try_guard(call)) {
        return leave_to_stand_in(call);
    }
    if (is_short(call)) {
        start_short(call);
    } else {
        zs_submit(call);
    }
    return false;
}
