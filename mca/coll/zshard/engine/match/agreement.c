#include "engine/match/agreement.h"

#include <stdlib.h>

#include "engine/match/window.h"
#include "engine/net/loss.h"

/*
 * UCX's TCP calls a send done even if the socket took only part of it, and the rest then needs this
 * process's progress. So beyond what any socket has room for, a summary is followed by a receipt.
 */
enum { UNCONFIRMED_BYTES = 33 << 10 };

/* Takes the message in. False if the team is lost by it. */
static bool join(zs_call_t *call, int sender, zs_run_of_hosts_t run)
{
    zs_agreement_t *agreement = &call->match->agreement;
    zs_summary_t *mine = agreement->summary;
    zs_summary_t *theirs = (zs_summary_t *)agreement->inbound.data;
    zs_summary_t *joined = theirs;

    if (!zs_summary_is_sound(call, theirs, agreement->inbound.bytes, run)) {
        /* The link stays, or the sender would never hear of it. */
        zs_team_lose(call->team, sender, "it sent a malformed message; is its zshard the same?");
        return false;
    }
    if (run.end - run.first < call->team->terms.hosts->count) {
        joined = run.first < agreement->run.first
                     ? zs_summary_join(call, theirs, run, mine, agreement->run)
                     : zs_summary_join(call, mine, agreement->run, theirs, run);
        free(theirs);
    }
    agreement->inbound = (zs_message_t){0};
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

static struct zs_tally *tally_of(const zs_team_t *team, int rank)
{
    return &team->engine->tallies[team->engine->runtime.world_rank(team->comm, rank)];
}

static void send_summary(zs_call_t *call, zs_link_t *link, int partner)
{
    zs_agreement_t *agreement = &call->match->agreement;
    zs_summary_t *summary = agreement->summary;
    struct zs_tally *tally = tally_of(call->team, partner);
    uint64_t tag = zs_tag(call->team, call->id | call->attempt, ZS_TAG_SUMMARY, call->team->rank);

    summary->bytes_read = tally->read;
    summary->wants_receipt =
        (tally->sent += zs_summary_bytes(summary)) - tally->confirmed > UNCONFIRMED_BYTES;
    if (summary->wants_receipt) {
        zs_net_receive(link, tag + 1, NULL, 0, &agreement->receipt_in);
    }
    zs_net_send(link, tag, summary, zs_summary_bytes(summary), &agreement->out);
}

/* Only the length is checked yet. Neither number that this reads is used as a length or a place. */
static zs_transfer_state_t receive_summary(zs_call_t *call, zs_link_t *link, int partner)
{
    zs_team_t *team = call->team;
    zs_agreement_t *agreement = &call->match->agreement;
    uint64_t tag = zs_tag(team, call->id | call->attempt, ZS_TAG_SUMMARY, partner);
    zs_transfer_state_t state = zs_net_fetch(team->engine->net, link, tag,
                                             zs_summary_most_bytes(team), &agreement->inbound);
    const zs_summary_t *theirs = (const zs_summary_t *)agreement->inbound.data;

    if (state == ZS_TRANSFER_DONE && !agreement->has_received &&
        agreement->inbound.bytes >= sizeof *theirs) {
        struct zs_tally *tally = tally_of(team, partner);
        agreement->has_received = true;
        tally->read += agreement->inbound.bytes;
        /* A race may leave an older number here, which costs only a receipt. */
        tally->confirmed = theirs->bytes_read;
        if (theirs->wants_receipt) {
            zs_net_send(link, tag + 1, NULL, 0, &agreement->receipt_out);
        }
    }
    return state;
}

/* Returns whether the step is over. */
static bool exchange(zs_call_t *call, const zs_doubling_step_t *step)
{
    zs_team_t *team = call->team;
    zs_agreement_t *agreement = &call->match->agreement;
    int partner = zs_hosts_rank(team->terms.hosts, step->partner, 0);
    zs_link_t *link = zs_team_link(team, partner);
    bool is_over = true;

    if (!link) {
        return false;
    }
    atomic_store_explicit(&call->awaited, partner, memory_order_relaxed);
    if (step->sends && !agreement->has_sent) {
        send_summary(call, link, partner);
    }
    agreement->has_sent = true;
    zs_transfer_state_t in =
        step->receives ? receive_summary(call, link, partner) : ZS_TRANSFER_DONE;
    const zs_transfer_state_t states[] = {in, zs_net_test(&agreement->out),
                                          zs_net_test(&agreement->receipt_in),
                                          zs_net_test(&agreement->receipt_out)};
    for (size_t i = 0; i < sizeof states / sizeof *states; i++) {
        is_over &= states[i] == ZS_TRANSFER_DONE;
        if (states[i] == ZS_TRANSFER_FAILED) {
            zs_team_lose_link(team, partner, link);
        }
    }
    return is_over &&
           (!step->receives || join(call, partner, (zs_run_of_hosts_t){step->first, step->end}));
}

/* The other ranks leave both blocks when they are done with them. */
static bool fill_mailbox(zs_call_t *call, const zs_summary_t *outcome)
{
    zs_team_t *team = call->team;
    zs_mailbox_t *mailbox = (zs_mailbox_t *)call->mailbox->data;
    zs_tl_error_t error;

    mailbox->outcome = *outcome;
    mailbox->data = (zs_ref_t){0};
    zs_block_t *block =
        outcome->data_bytes > 0
            ? zs_arena_take(&team->engine->controls, outcome->data_bytes, team->local_size, &error)
            : NULL;
    if (!block && outcome->data_bytes > 0 && outcome->status == ZS_OK) {
        zs_team_lose(team, team->rank, error.text);
        return false;
    }
    /* A mismatch's data is only for its message. */
    mailbox->outcome.data_bytes = block ? outcome->data_bytes : 0;
    if (block) {
        memcpy(block->data, zs_summary_data(outcome), outcome->data_bytes);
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

static zs_step_t lead(zs_call_t *call)
{
    zs_team_t *team = call->team;
    const zs_hosts_t *hosts = team->terms.hosts;
    zs_agreement_t *agreement = &call->match->agreement;
    zs_step_t state = ZS_WAITING;
    zs_doubling_step_t step;

    if (!agreement->summary) {
        agreement->summary = zs_summary_of_host(call);
        agreement->run = (zs_run_of_hosts_t){hosts->own, hosts->own + 1};
    }
    if (!agreement->summary || (team->local_size > 1 && !call->mailbox)) {
        zs_team_lose(team, team->rank, "out of memory");
        return state;
    }

    for (; zs_doubling_step(hosts->count, hosts->own, agreement->step, &step); agreement->step++) {
        if (!exchange(call, &step)) {
            return state;
        }
        agreement->has_sent = agreement->has_received = false;
        state = ZS_MOVED;
    }
    zs_window_leave(call);
    if (team->local_size > 1 && !fill_mailbox(call, agreement->summary)) {
        return state;
    }
    agreement->outcome = agreement->summary;
    agreement->data = zs_summary_data(agreement->summary);
    return ZS_DONE;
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
static zs_step_t follow(zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_agreement_t *agreement = &call->match->agreement;
    zs_ref_t ref = call->match->peers[0].header.mailbox;

    if (!agreement->mailbox && ref.segment) {
        agreement->mailbox = (const zs_mailbox_t *)open_leaders(team, ref);
        atomic_store_explicit(&call->awaited, zs_team_rank_at(team, 0), memory_order_relaxed);
    }
    const zs_mailbox_t *mailbox = agreement->mailbox;
    /* Pairs with the release in fill_mailbox(). */
    if (!mailbox || !atomic_load_explicit(&mailbox->is_full, memory_order_acquire)) {
        return ZS_WAITING;
    }
    agreement->data =
        mailbox->data.segment ? open_leaders(team, mailbox->data) : (const char *)mailbox;
    agreement->outcome = agreement->data ? &mailbox->outcome : NULL;
    return agreement->data ? ZS_DONE : ZS_WAITING;
}

zs_step_t zs_agreement_step(zs_call_t *call)
{
    if (!call->match->agreement.is_begun) {
        call->match->agreement = (zs_agreement_t){.is_begun = true};
    }
    return call->team->local_rank == 0 ? lead(call) : follow(call);
}

void zs_agreement_cleanup(zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_agreement_t *agreement = &call->match->agreement;

    zs_window_leave(call);
    if (!agreement->is_begun) {
        return;
    }
    if (agreement->mailbox && agreement->outcome) {
        if (agreement->mailbox->data.segment) {
            zs_block_leave(agreement->data, team->local_rank);
        }
        zs_block_leave(agreement->mailbox, team->local_rank);
    }
    zs_net_abandon(&agreement->out);
    zs_net_abandon(&agreement->receipt_in);
    zs_net_abandon(&agreement->receipt_out);
    zs_net_abandon(&agreement->inbound.transfer);
    if (agreement->out.state == ZS_TRANSFER_DONE) {
        free(agreement->summary);
    }
    if (agreement->inbound.transfer.state == ZS_TRANSFER_DONE) {
        free(agreement->inbound.data);
    }
    agreement->is_begun = false;
}
