#include "engine/agreement.h"

#include <stdlib.h>

#include "engine/meeting.h"
#include "engine/network.h"

/*
 * A host sends a new call's summary only while fewer than so many earlier calls await their
 * verdicts, or it could fill a slow host's memory. The earliest can always go, so hosts never wait
 * in a circle. Persistent requests and further attempts are exempt: the other hosts hold those
 * calls themselves.
 */
enum { WINDOW = 32 };

static zs_agreement_t *agreement_at(zs_list_t *link)
{
    return ZS_CONTAINER(link, zs_agreement_t, window_link);
}

/* Needs the lock. */
static void find_window_end(zs_team_t *team)
{
    int count = 0;

    team->window_end = UINT64_MAX;
    ZS_LIST_EACH (link, &team->window) {
        if (++count == WINDOW) {
            team->window_end = agreement_at(link)->id;
            return;
        }
    }
}

static bool enter_window(zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_agreement_t *agreement = &call->meeting->agreement;

    if (call->form == ZS_PERSISTENT || call->is_retried ||
        agreement->summary->flags & ZS_SUMMARY_REFUSED) {
        return true;
    }
    zs_lock(&team->lock);
    if (call->id < team->window_end) {
        zs_list_t *place = &team->window;
        while (place->previous != &team->window && agreement_at(place->previous)->id > call->id) {
            place = place->previous;
        }
        agreement->id = call->id;
        agreement->is_in_window = true;
        zs_list_append(place, &agreement->window_link);
        find_window_end(team);
    }
    zs_unlock(&team->lock);
    return agreement->is_in_window;
}

static void leave_window(zs_team_t *team, zs_agreement_t *agreement)
{
    if (agreement->is_in_window) {
        agreement->is_in_window = false;
        zs_lock(&team->lock);
        zs_list_remove(&agreement->window_link);
        find_window_end(team);
        zs_unlock(&team->lock);
    }
}

/* Takes the letter in. False if the team is lost by it. */
static bool join(zs_call_t *call, int sender, zs_run_of_hosts_t run)
{
    zs_agreement_t *agreement = &call->meeting->agreement;
    zs_summary_t *mine = agreement->summary;
    zs_summary_t *theirs = (zs_summary_t *)agreement->letter.data;
    zs_summary_t *joined = theirs;

    if (!zs_summary_is_sound(call, theirs, agreement->letter.bytes, run)) {
        /* The link stays, or the sender would never hear of it. */
        zs_team_lose(call->team, sender, "it sent a malformed message; is its zshard the same?");
        return false;
    }
    if (run.end - run.first < call->team->hosts->count) {
        joined = run.first < agreement->run.first
                     ? zs_summary_join(call, theirs, run, mine, agreement->run)
                     : zs_summary_join(call, mine, agreement->run, theirs, run);
        free(theirs);
    }
    agreement->letter = (zs_letter_t){0};
    if (!joined) {
        zs_team_lose(call->team, call->team->rank, "out of memory");
        return false;
    }
    free(mine);
    agreement->summary = joined;
    agreement->run.first = run.first < agreement->run.first ? run.first : agreement->run.first;
    agreement->run.end = run.end > agreement->run.end ? run.end : agreement->run.end;
    return true;
}

/* Returns whether the step is over. */
static bool exchange(zs_call_t *call, const zs_doubling_step_t *step)
{
    zs_team_t *team = call->team;
    zs_agreement_t *agreement = &call->meeting->agreement;
    uint64_t id = call->id | call->attempt;
    int partner = zs_hosts_rank(team->hosts, step->partner, 0);
    zs_link_t *link = zs_team_link(team, partner);

    if (!link) {
        return false;
    }
    atomic_store_explicit(&call->awaited, partner, memory_order_relaxed);
    if (step->sends && !agreement->has_sent) {
        zs_net_send(link, zs_tag(team, id, ZS_TAG_SUMMARY, team->rank), agreement->summary,
                    zs_summary_bytes(agreement->summary), &agreement->out);
    }
    agreement->has_sent = true;
    zs_transfer_state_t in =
        step->receives
            ? zs_net_fetch(team->engine->net, link, zs_tag(team, id, ZS_TAG_SUMMARY, partner),
                           zs_summary_most_bytes(team), &agreement->letter)
            : ZS_TRANSFER_DONE;
    zs_transfer_state_t out = zs_net_test(&agreement->out);
    if (in == ZS_TRANSFER_FAILED || out == ZS_TRANSFER_FAILED) {
        zs_team_lose_link(team, partner, link);
    }
    return in == ZS_TRANSFER_DONE && out == ZS_TRANSFER_DONE &&
           (!step->receives || join(call, partner, (zs_run_of_hosts_t){step->first, step->end}));
}

/* The other ranks leave both blocks when they are done with them. */
static bool fill_mailbox(zs_call_t *call, const zs_summary_t *verdict)
{
    zs_team_t *team = call->team;
    zs_mailbox_t *mailbox = (zs_mailbox_t *)call->mailbox->data;
    zs_tl_error_t error;

    mailbox->verdict = *verdict;
    mailbox->data = (zs_ref_t){0};
    if (verdict->status == ZS_OK && verdict->data_bytes > 0) {
        zs_block_t *block =
            zs_arena_take(&team->engine->boards, verdict->data_bytes, team->seats, &error);
        if (!block) {
            zs_team_lose(team, team->rank, error.text);
            return false;
        }
        memcpy(block->data, zs_summary_data(verdict), verdict->data_bytes);
        mailbox->data = block->ref;
        zs_block_leave(block->data, 0);
        zs_block_retire(block);
    }
    atomic_store_explicit(&mailbox->is_full, true, memory_order_release);
    zs_block_leave(mailbox, 0);
    zs_block_tidy_arena(call->mailbox);
    zs_block_retire(call->mailbox);
    call->mailbox = NULL;
    return true;
}

static zs_agreement_state_t lead(zs_call_t *call)
{
    zs_team_t *team = call->team;
    const zs_hosts_t *hosts = team->hosts;
    zs_agreement_t *agreement = &call->meeting->agreement;
    zs_agreement_state_t state = ZS_AGREEMENT_WAITING;
    zs_doubling_step_t step;

    if (!agreement->summary) {
        agreement->summary = zs_summary_of_host(call);
        agreement->run = (zs_run_of_hosts_t){hosts->own, hosts->own + 1};
    }
    if (!agreement->summary || (team->seats > 1 && !call->mailbox)) {
        zs_team_lose(team, team->rank, "out of memory");
        return state;
    }
    if (agreement->step == 0 && !agreement->has_sent && !agreement->is_in_window &&
        !enter_window(call)) {
        return state;
    }
    for (; zs_doubling_step(hosts->count, hosts->own, agreement->step, &step); agreement->step++) {
        if (!exchange(call, &step)) {
            return state;
        }
        agreement->has_sent = false;
        state = ZS_AGREEMENT_MOVED;
    }
    leave_window(team, agreement);
    if (team->seats > 1 && !fill_mailbox(call, agreement->summary)) {
        return state;
    }
    agreement->verdict = agreement->summary;
    agreement->data = zs_summary_data(agreement->summary);
    return ZS_AGREEMENT_REACHED;
}

static const char *open_leaders(zs_team_t *team, zs_ref_t ref)
{
    zs_tl_error_t error;
    const char *data = zs_block_open(team->members[0].peer, ref, &error);

    if (!data) {
        zs_team_lose(team, team->rank, error.text);
    }
    return data;
}

/* A first rank that had no memory for a mailbox says so itself. */
static zs_agreement_state_t follow(zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_agreement_t *agreement = &call->meeting->agreement;
    zs_ref_t ref = call->meeting->guests[0].header.mailbox;

    if (!agreement->mailbox && ref.segment) {
        agreement->mailbox = (const zs_mailbox_t *)open_leaders(team, ref);
        atomic_store_explicit(&call->awaited, zs_team_rank_at(team, 0), memory_order_relaxed);
    }
    const zs_mailbox_t *mailbox = agreement->mailbox;
    /* Pairs with the release in fill_mailbox(). */
    if (!mailbox || !atomic_load_explicit(&mailbox->is_full, memory_order_acquire)) {
        return ZS_AGREEMENT_WAITING;
    }
    agreement->data =
        mailbox->data.segment ? open_leaders(team, mailbox->data) : (const char *)mailbox;
    agreement->verdict = agreement->data ? &mailbox->verdict : NULL;
    return agreement->data ? ZS_AGREEMENT_REACHED : ZS_AGREEMENT_WAITING;
}

zs_agreement_state_t zs_agreement_step(zs_call_t *call)
{
    return call->team->seat == 0 ? lead(call) : follow(call);
}

void zs_agreement_cleanup(zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_agreement_t *agreement = &call->meeting->agreement;

    leave_window(team, agreement);
    if (agreement->mailbox && agreement->verdict) {
        if (agreement->mailbox->data.segment) {
            zs_block_leave(agreement->data, team->seat);
        }
        zs_block_leave(agreement->mailbox, team->seat);
    }
    zs_net_abandon(&agreement->out);
    zs_net_abandon(&agreement->letter.transfer);
    if (agreement->out.state == ZS_TRANSFER_DONE) {
        free(agreement->summary);
    }
    if (agreement->letter.transfer.state == ZS_TRANSFER_DONE) {
        free(agreement->letter.data);
    }
    *agreement = (zs_agreement_t){0};
}
