/* A call's end: it gives back what it holds, and then the program is told. */
#include "engine/ending.h"

#include <stdlib.h>

#include "engine/on_device.h"
#include "engine/progress_thread.h"
#include "engine/repeat.h"
#include "engine/streams.h"
#include "engine/watchdog.h"

/* Other ranks may still be using them. See revocation.h for when they come back. */
static void abandon_blocks(const zs_call_t *call)
{
    zs_block_t *blocks[] = {call->whole, call->pipe, call->device_bucket, call->device_chunks};

    for (size_t i = 0; i < sizeof blocks / sizeof(void *); i++) {
        if (blocks[i]) {
            blocks[i]->user = call->team->key;
        }
    }
}

void zs_call_end(zs_call_t *call, zs_status_t status, zs_list_t *ended)
{
    zs_team_t *team = call->team;

    if (status == ZS_ERR_UNREACHABLE && team->loss.is_claimed) {
        abandon_blocks(call);
    }
    call->status = status;
    call->is_finished = true;
    team->unfinished--;
    team->out_of_order -= call->is_closing;
    atomic_store_explicit(&team->has_moved, true, memory_order_relaxed);
    zs_list_remove(&call->pending_link);
    if (team->reported == call) {
        zs_watchdog_close_report(team);
    }
    if (call->form == ZS_BLOCKING) {
        zs_repeat_unregister(call);
    }
    zs_list_append(ended, &call->link);
}

void zs_call_announce(zs_call_t *call)
{
    if (call->form != ZS_BLOCKING && call->team->engine->thread) {
        zs_progress_thread_complete(call);
    } else {
        zs_call_tell_program(call);
    }
}

void zs_call_leave_guard(zs_call_t *call, zs_list_t *ended)
{
    zs_list_t actions;

    zs_list_init(&actions);
    zs_guard_leave(&call->team->engine->guard, call, &actions);
    if (!zs_list_is_empty(&actions)) {
        zs_vote_do_actions(&actions, call, ended);
    }
}

void zs_calls_complete(zs_list_t *ended)
{
    for (zs_list_t *link; (link = zs_list_pop(ended));) {
        zs_call_t *call = ZS_CONTAINER(link, zs_call_t, link);
        if (call->uses_device) {
            zs_call_leave_devices(call);
        }
        if (call->place.entered) {
            zs_call_leave_guard(call, ended);
        }
        if (call->repeat) {
            zs_repeat_cleanup(call);
        }
        if (call->feed.bucket) {
            zs_block_give_back(call->feed.bucket);
        } else if (call->kept_input) {
            free(call->kept_input);
        }
        if (call->was_reported) {
            zs_roll_call_release(call);
        }
        zs_journal_end(call);
        if (!call->uses_device || !zs_streams_delay(call)) {
            zs_call_announce(call);
        }
    }
}
