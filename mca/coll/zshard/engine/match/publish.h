/* Writes a call's headers. All this needs the team's lock, unless it says otherwise. */
#ifndef ZS_ENGINE_MATCH_PUBLISH_H
#define ZS_ENGINE_MATCH_PUBLISH_H

#include "engine/state/match.h"

bool zs_team_find_slots(zs_team_t *team);
/* There must be a slot. */
void zs_call_publish(zs_call_t *call);
/* Takes back what the call's header offered, which no rank reads any more. Needs no lock. */
void zs_call_withdraw(zs_call_t *call);
/* NULL if the process's staging memory is used up. */
zs_block_t *zs_call_take_pipe(const zs_call_t *call);

/* For the small path: sets `whole`, if there is an input. False if that memory is used up. */
bool zs_call_take_staging(zs_call_t *call);
zs_signature_t zs_call_publish_eager(zs_call_t *call);
/* Adds what that left out, and a post must copy before it returns. */
void zs_call_stage_own_shard(const zs_call_t *call);

/* For core/post/feed.c, under no lock. 0 is no ticket. */
void zs_team_show_posting(const zs_team_t *team, uint64_t ticket);
bool zs_team_all_are_posting(const zs_team_t *team, uint64_t ticket);

static inline bool zs_team_has_slot(zs_team_t *team)
{
    return team->published < team->writable || zs_team_find_slots(team);
}

static inline bool zs_call_has_table(const zs_call_t *call)
{
    return zs_task_exchanges(&call->task) && call->task.sent.starts;
}

/* Copies a table that fits to the next slot, if the call has one. Returns that offer. */
static inline unsigned zs_call_fill_table(const zs_call_t *call)
{
    zs_team_t *team = call->team;

    if (!zs_call_has_table(call)) {
        return 0;
    }
    memcpy(zs_control_table(zs_own_control(team), team->published, team->ranks),
           call->task.sent.starts, zs_table_bytes(team->ranks));
    return ZS_OFFER_TABLE;
}

/* Copies the input to the next slot. Returns the signature to seal that with. */
static inline zs_signature_t zs_call_fill_slot(const zs_call_t *call, const zs_buffer_t *input)
{
    zs_team_t *team = call->team;
    zs_signature_t signature = zs_signature_of(&call->task, ZS_OK);
    char *payload = zs_control_payload(zs_own_control(team), team->published, signature.bytes);

    zs_buffer_read(*input, 0, payload, zs_call_input_bytes(call), NULL);
    return zs_signature_offering(signature, ZS_OFFER_INLINE | zs_call_fill_table(call));
}

/* Completes the next slot, and shows it to all ranks. */
static inline void zs_call_seal(zs_call_t *call, zs_signature_t signature)
{
    zs_team_t *team = call->team;
    zs_slot_t *slots = zs_own_control(team)->slots;
    uint64_t index = team->published++;

    slots[index % ZS_SLOTS].header.id = call->id | call->attempt;
    slots[index % ZS_SLOTS].header.signature.bytes = signature.bytes;
    slots[index % ZS_SLOTS].header.signature.hashes = signature.hashes;
    slots[index % ZS_SLOTS].header.signature.fields = signature.fields;
    atomic_store_explicit(&slots[index % ZS_SLOTS].ticket, index + 1, memory_order_release);
    team->owners[index % ZS_SLOTS] = call;
    zs_prefetch_to_write(&slots[(index + 1) % ZS_SLOTS]);
}

#endif
