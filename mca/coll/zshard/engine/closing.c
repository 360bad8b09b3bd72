/*
 * A device can fail, or a send buffer without a bucket turn out to have changed, after the other
 * ranks have all that they need. So a call in which any rank has either ends with a further
 * attempt, whose headers say only how each rank's work went. A rank writes its own once its queues
 * are finished, so the round is also the finish event of the call's device blocks. It costs a small
 * fraction of one kernel launch on a host.
 */
#include "engine/meeting.h"

zs_step_t zs_closing_begin(zs_call_t *call, zs_status_t status)
{
    zs_team_t *team = call->team;

    zs_lock(&team->lock);
    if (call->has_turn) {
        team->turns.is_taken = false;
    }
    call->status = status;
    call->whole = call->pipe = NULL;
    call->has_turn = call->frees_input = false;
    call->is_closing = true;
    team->out_of_order++;
    zs_vote_next_attempt(call);
    zs_call_enqueue(call);
    zs_unlock(&team->lock);
    return ZS_STEP_HANDED_ON;
}

zs_step_t zs_closing_end(zs_call_t *call, zs_status_t outcome)
{
    return zs_match_close(call, outcome == ZS_OK ? call->status : outcome);
}

zs_step_t zs_closing_judge(zs_call_t *call)
{
    const zs_signature_t *const *signatures = call->match->signatures;

    for (int rank = 0; rank < call->team->ranks; rank++) {
        if (signatures[rank]->fault != ZS_OK) {
            return zs_closing_end(
                call, zs_signatures_judge(call->team, call->id | call->attempt, signatures));
        }
    }
    return zs_closing_end(call, ZS_OK);
}
