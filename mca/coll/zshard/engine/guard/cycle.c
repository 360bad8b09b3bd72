/*
 * Ranks that met conflicting calls in opposite orders would wait for each other for ever. Nothing
 * is reordered until such a cycle is proved, so an order that all ranks share always holds.
 *
 * A rank that keeps others waiting for a held call asks for a retry in its header, and names the
 * call at the front of the line that holds it. All ranks of that call read the same retry request,
 * and try again, keeping their places. These edges carry labels, as in Mitchell and Merritt's
 * deadlock detection: a call that gets a new edge takes a label above the front's and its own, and
 * otherwise adopts the front's if that is higher. So the highest label goes round a cycle, and
 * exactly one call sees its own come back. That call is first in line on some rank, and goes before
 * the named one.
 *
 * A call is passed only by one that some rank posted before a call that it waits for, and those are
 * finitely many, so none starves. test/spin/ models this protocol.
 */
#include "engine/guard/guard.h"

/*
 * Most waits end by themselves, so a retry is asked for only after a while, and after twice as long
 * each time that brings no news. All retry requests together take a fraction of the process's time.
 */
static const double LEAST_PATIENCE = 50e-6;
static const double PAUSE_PER_RETRY = 10e-6;
static const double PAUSE_PER_CALL_IN_LINE = 20e-9;
/* Across hosts a retry request is polled until all have answered, and many starve the front. */
static const double PAUSE_PER_TRAVELLING = 500e-6;
enum { MOST_TRAVELLING_COUNTED = 40 };

static zs_call_t *visit(zs_guard_t *guard, zs_list_t *order)
{
    guard->visits++;
    return ZS_CONTAINER(order, zs_call_t, place.order);
}

static zs_call_t *contested_at(zs_list_t *link)
{
    return ZS_CONTAINER(link, zs_call_t, place.contested_link);
}

void zs_guard_contest(zs_guard_t *guard, zs_call_t *call)
{
    zs_place_t *place = &call->place;

    zs_lock(&guard->lock);
    if (place->parked && zs_list_is_empty(&place->contested_link)) {
        place->due = 0;
        zs_list_append(&guard->contested[place->patience], &place->contested_link);
        atomic_store_explicit(&guard->has_contested, true, memory_order_relaxed);
        if (place->by_key.key == 0 && zs_team_is_ready(call->team)) {
            zs_table_add(&guard->by_key, &place->by_key, zs_call_key(call));
        }
    }
    zs_unlock(&guard->lock);
}

void zs_guard_contest_held(zs_team_t *team)
{
    ZS_LIST_EACH (link, &team->pending) {
        zs_call_t *call = ZS_CONTAINER(link, zs_call_t, pending_link);
        if (call->state == ZS_CALL_HELD) {
            zs_guard_contest(&team->engine->guard, call);
        }
    }
}

/* NULL if the line is about to move, or the call at its front has no key yet. */
static zs_call_t *front_of(zs_guard_t *guard, const zs_call_t *call)
{
    zs_call_t *front = call->place.working ? NULL : zs_guard_latest_conflict(guard, call, false);

    while (front && front->place.blocker) {
        front = front->place.blocker;
        guard->next_retry += PAUSE_PER_CALL_IN_LINE;
    }
    return front && !front->place.working && zs_team_is_ready(front->team) ? front : NULL;
}

/* The least patient call that is due, taken off its list. */
static zs_call_t *take_due(zs_guard_t *guard, double now)
{
    zs_call_t *due = NULL;
    bool any = false;

    for (int level = 0; level < ZS_PATIENCE_LEVELS; level++) {
        zs_list_t *list = &guard->contested[level];
        for (zs_list_t *link = list->previous; link != list && contested_at(link)->place.due == 0;
             link = link->previous) {
            contested_at(link)->place.due = now + LEAST_PATIENCE * (1 << level);
        }
        any |= !zs_list_is_empty(list);
        if (!due && !zs_list_is_empty(list) && contested_at(list->next)->place.due <= now) {
            due = contested_at(zs_list_pop(list));
        }
    }
    atomic_store_explicit(&guard->has_contested, any, memory_order_relaxed);
    return due;
}

zs_call_t *zs_guard_next_retry(zs_guard_t *guard, double now)
{
    zs_lock(&guard->lock);
    zs_call_t *call = now >= guard->next_retry ? take_due(guard, now) : NULL;
    if (call) {
        zs_place_t *place = &call->place;
        guard->next_retry =
            now + PAUSE_PER_RETRY +
            PAUSE_PER_TRAVELLING * (double)zs_min(guard->travelling, MOST_TRAVELLING_COUNTED);
        const zs_call_t *front = front_of(guard, call);
        place->patience += place->patience + 1 < ZS_PATIENCE_LEVELS;
        /* Other hosts need an answer even if it names nobody, to make room in their window. */
        if (front || (call->team->terms.hosts && !place->working)) {
            place->parked = false;
            place->is_travelling = call->team->terms.hosts != NULL;
            guard->travelling += place->is_travelling;
            place->retry_request =
                front ? (zs_retry_request_t){zs_call_key(front), front->place.label}
                      : (zs_retry_request_t){0};
        } else {
            place->due = 0;
            zs_list_append(&guard->contested[place->patience], &place->contested_link);
            call = NULL;
        }
    }
    zs_unlock(&guard->lock);
    return call;
}

/* If two calls form the cycle, the one that was named is held here, and has the next move. */
static void hurry(zs_guard_t *guard, const zs_call_t *call, uint64_t key)
{
    /* It would be behind `call`, which is at the front. */
    if (call->place.blocker || zs_list_is_empty(&call->place.waiters)) {
        return;
    }
    zs_entry_t *entry = zs_table_find(&guard->by_key, key, NULL);
    zs_place_t *named = entry ? ZS_CONTAINER(entry, zs_place_t, by_key) : NULL;
    if (named && named->claim.position > call->place.claim.position) {
        named->patience = 0;
        if (!zs_list_is_empty(&named->contested_link)) {
            zs_list_remove(&named->contested_link);
            zs_list_prepend(&guard->contested[0], &named->contested_link);
            named->due = -1;
        }
    }
}

/* Moves `call` to just before `successor`, which is earlier. */
static void move_before(zs_guard_t *guard, zs_call_t *call, zs_call_t *successor)
{
    uint64_t position = successor->place.claim.position;

    zs_claims_remove(&guard->claims, &call->place.claim);
    for (zs_call_t *between = successor; between != call;
         between = visit(guard, between->place.order.next)) {
        between->place.claim.position =
            visit(guard, between->place.order.next)->place.claim.position;
    }
    zs_claims_renumbered(&guard->claims);
    zs_list_remove(&call->place.order);
    zs_list_append(&successor->place.order, &call->place.order);
    call->place.claim.position = position;
    zs_claims_add(&guard->claims, &call->place.claim);
}

/* The bytes that a call which has passed this one will write are left to another copy action. */
static void reopen_checksum(zs_call_t *call)
{
    zs_extension_t *list = call->task.extension;
    size_t bytes = zs_call_input_bytes(call);
    size_t shards = zs_task_shards_sent(&call->task);
    size_t start = 0;

    if (!list || !list->inputs) {
        zs_checksum_remove(&call->checksum, 0, call->place.wants_copy ? 0 : bytes);
        return;
    }
    /* A list's other tensors stay free, and so stay in the checksum. */
    for (int i = 0; i < list->input_count; i++) {
        zs_tensor_t *tensor = &list->inputs[i];
        bool was_late = call->place.wants_copy && tensor->is_late;
        tensor->is_late = was_late || zs_claims_latest_at(&call->team->engine->guard.claims,
                                                          call->place.claim.position, tensor->start,
                                                          tensor->shard_bytes * shards, false);
        for (size_t at = start; tensor->is_late && !was_late && at < bytes; at += bytes / shards) {
            zs_checksum_remove(&call->checksum, at, at + tensor->shard_bytes);
        }
        start += tensor->shard_bytes;
    }
    list->is_copied_in_parts = true;
}

/*
 * A call without a bucket now sends what the winner writes, which is no refill. One that
 * `is_behind` is neither running nor at an action.
 */
static void reopen_checksums(zs_guard_t *guard, const zs_call_t *winner, const zs_list_t *end,
                             zs_list_t *actions)
{
    for (zs_list_t *link = winner->place.order.next; link != end; link = link->next) {
        zs_call_t *passed = visit(guard, link);
        if (passed->place.is_behind && passed->source == ZS_FROM_CHECKED_BUFFER &&
            zs_guard_latest_conflict(guard, passed, true)) {
            reopen_checksum(passed);
            passed->place.wants_copy = true;
            zs_guard_review(guard, passed, actions);
        }
    }
}

/*
 * Lets a call that has won go before `front`, which has no header out just now, and before the
 * calls that wait for `front`. It passes no other call that it conflicts with.
 */
static void give_way(zs_guard_t *guard, zs_call_t *front, zs_list_t *actions)
{
    uint64_t key = zs_call_key(front);
    zs_call_t *winner = NULL;

    front->place.is_behind = true;
    for (zs_list_t *link = front->place.order.next; !winner && link != &guard->order;
         link = link->next) {
        zs_place_t *place = &visit(guard, link)->place;
        const zs_place_t *blocker = place->blocker ? &place->blocker->place : NULL;
        place->is_behind =
            blocker && blocker->claim.position >= front->place.claim.position && blocker->is_behind;
        winner = place->passes == key && blocker ? visit(guard, link) : NULL;
    }
    if (!winner) {
        return;
    }
    zs_call_t *successor = winner;
    while (successor != front) {
        zs_call_t *earlier = visit(guard, successor->place.order.previous);
        if (!earlier->place.is_behind &&
            zs_claims_conflict(&earlier->place.claim, &winner->place.claim)) {
            break;
        }
        successor = earlier;
    }
    winner->place.passes = 0;
    if (successor != winner) {
        const zs_list_t *end = winner->place.order.next;
        move_before(guard, winner, successor);
        reopen_checksums(guard, winner, end, actions);
        zs_guard_review(guard, winner, actions);
    }
    /* The winner may write what a repeat has already looked at. */
    if (successor == front && !front->place.working) {
        front->place.wants_digests = front->is_repeat;
    }
}

static bool is_higher(zs_label_t a, zs_label_t b)
{
    return a.count != b.count ? a.count > b.count : a.owner > b.owner;
}

/* Only on the rank whose retry request it was does the front match. */
static void challenge(zs_guard_t *guard, zs_call_t *call, uint64_t key)
{
    zs_call_t *front = front_of(guard, call);

    if (front && zs_call_key(front) == key) {
        call->place.passes = key;
        front->place.challenged = true;
    }
}

/* Returns whether the retry request told anything new. */
static bool follow(zs_guard_t *guard, zs_call_t *call, const zs_retry_request_t *retry_request)
{
    zs_place_t *place = &call->place;
    uint64_t key = zs_call_key(call);

    if (retry_request->front != place->front) {
        place->front = retry_request->front;
        place->passes = 0;
        place->label =
            (zs_label_t){zs_max(place->label.count, retry_request->label.count) + 1, key};
    } else if (is_higher(retry_request->label, place->label)) {
        place->label = retry_request->label;
    } else if (place->label.owner == key && !is_higher(place->label, retry_request->label)) {
        challenge(guard, call, retry_request->front);
    } else {
        return false;
    }
    return true;
}

void zs_guard_learn(zs_guard_t *guard, zs_call_t *call, const zs_retry_request_t *retry_request,
                    zs_list_t *actions)
{
    zs_place_t *place = &call->place;
    bool news = retry_request->front != 0 && follow(guard, call, retry_request);

    if (place->challenged && !place->blocker && !place->working) {
        place->challenged = false;
        give_way(guard, call, actions);
        news = true;
    }
    if (news) {
        place->patience = 0;
        hurry(guard, call, retry_request->front);
    }
}
