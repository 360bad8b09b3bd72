/*
 * The guard's protocol for three ranks and three calls. The inlines follow the functions of the
 * same names in engine/guard/guard.c and cycle.c, and must change with them and engine/core/step.c.
 *
 * Checked, for every scenario in `init`, all posting orders and all interleavings:
 *
 *   No deadlock or livelock. Every call ends on all its ranks, in every run that does not neglect
 *   for ever a call that can move (acceptance cycles under weak fairness: pan -a -f).
 *   exclusive          No rank has offered to run two conflicting calls at once.
 *   in_one_order       One order of the calls agrees with the order of effects on every rank.
 *   in_posting_order   Conflicting calls take effect as posted, unless no one order agrees with
 *                      what the ranks have posted so far.
 *
 * Abstractions:
 *
 *   What happens under the guard's lock is one step, and includes publishing the header. A rank
 *   reads an attempt's headers any time later, which also covers a header that is published late.
 *   Pacing is left out: a rank may ask for a retry of a contested call at any time.
 *   Of an attempt's retry requests only the lowest rank's is kept, as no other is read. The attempt
 *   bit is the split between `published`, for the open attempt, and `unread`, for the one before.
 *   A call takes effect and leaves the guard in one step, on each rank by itself.
 *   Bytes are a fixed relation of conflict on each rank: no claim drops its reads, and there are
 *   no copies or digests to wait for. There are no broadcasts, faults, wire-up or full slots.
 *   All calls are posted before any header is read. A late post joins the end of the line, much
 *   like an early one whose rank has been slow to read or to ask for a retry.
 *   Where a call spans three ranks (`in_step`), they read a retry request in the same step. Without
 *   that, three such calls in total conflict have six million states for one of rank 0's orders.
 *
 * Ranks and calls are not symmetric, since the lowest rank's retry request counts and keys break
 * ties between labels. So no posting order is left out.
 *
 * -DNO_CYCLE_BREAKING and -DNO_PROOF each plant an error.
 */
#define N 3
#define NONE 3
#define BIT(i) (1 << (i))
#define EACH(i) for (i : 0 .. N - 1)

/* Sets of ranks. */
#define ALL 7
#define R01 3
#define R02 5
#define R12 6

/* Sets of pairs of calls. */
#define PAIR(a, b) BIT((a) + (b) - 1)
#define C01 1
#define C02 2
#define C12 4
#define TOTAL 7
#define CONFLICT(r, a, b) ((a) != (b) && (conflicts[r] & PAIR(a, b)))

/* Relations between calls. */
#define EDGE(a, b) BIT((a) * N + (b))
#define HAS(set, edges) (((set) & (edges)) == (edges))
#define CYCLIC(set) \
    (HAS(set, EDGE(0, 1) | EDGE(1, 0)) || HAS(set, EDGE(0, 2) | EDGE(2, 0)) || \
     HAS(set, EDGE(1, 2) | EDGE(2, 1)) || HAS(set, EDGE(0, 1) | EDGE(1, 2) | EDGE(2, 0)) || \
     HAS(set, EDGE(0, 2) | EDGE(2, 1) | EDGE(1, 0)))

/* Labels compare as numbers. The code's counts have no bound; an assertion guards this one. */
#define LABEL(count, call) ((count) * 4 + (call) + 1)
#define COUNT(label) ((label) / 4)
#define OWNER(label) ((label) % 4 - 1)
#define MOST_COUNT 15

#define UNPOSTED 0
#define PARKED 1
#define OFFERING 2
#define ASKS_RETRY 3
#define ENDED 4

typedef Place {
    unsigned state : 3;
    unsigned position : 2 = NONE;
    unsigned blocker : 2 = NONE;
    unsigned front : 2 = NONE;
    unsigned passes : 2 = NONE;
    unsigned challenged : 1;
    unsigned label : 6
}

typedef Call {
    unsigned ranks : 3;
    unsigned published : 3;
    unsigned asker : 2 = NONE;
    unsigned front : 2 = NONE;
    unsigned label : 6;
    unsigned unread : 3;
    unsigned last_front : 2 = NONE; /* NONE if no rank asked for a retry */
    unsigned last_label : 6
}

Place place[N * N];
Call calls[N];
byte conflicts[N];
bool in_step;
short posted_before, ran_before; /* for the assertions only */

#define P(r, c) place[(r) * N + (c)]
#define ENTERED(r, c) (P(r, c).position != NONE)
#define AT(r, at) (P(r, 0).position == (at) -> 0 : (P(r, 1).position == (at) -> 1 : \
                   (P(r, 2).position == (at) -> 2 : NONE)))

/* Scratch within a step. */
hidden byte readers, k, i, j, found, other, winner, successor, is_behind;
hidden byte exclusive, in_one_order, in_posting_order;

inline latest_conflict(r, c)
{
    found = NONE;
    EACH(j) {
        if
        :: CONFLICT(r, c, j) && P(r, j).position < P(r, c).position &&
           (found == NONE || P(r, j).position > P(r, found).position) -> found = j
        :: else
        fi
    }
}

inline front_of(r, c)
{
    latest_conflict(r, c);
    do
    :: found != NONE && P(r, found).blocker != NONE -> found = P(r, found).blocker
    :: else -> break
    od
}

inline publish(r, c)
{
    assert(!((calls[c].published | calls[c].unread) & BIT(r)));
    calls[c].published = calls[c].published | BIT(r);
    if
    :: calls[c].published == calls[c].ranks ->
        calls[c].unread = calls[c].ranks;
        calls[c].last_front = calls[c].front;
        calls[c].last_label = calls[c].label;
        calls[c].published = 0;
        calls[c].asker = NONE;
        calls[c].front = NONE;
        calls[c].label = 0
    :: else
    fi
}

inline review(r, c)
{
    latest_conflict(r, c);
    P(r, c).blocker = found;
    if
    :: found == NONE && P(r, c).state == PARKED ->
        EACH(j) {
            exclusive = !(CONFLICT(r, c, j) && P(r, j).state == OFFERING);
            assert(exclusive)
        }
        P(r, c).state = OFFERING;
        publish(r, c)
    :: else
    fi
}

inline enter(r, c)
{
    P(r, c).position = ENTERED(r, 0) + ENTERED(r, 1) + ENTERED(r, 2);
    P(r, c).state = PARKED;
    EACH(i) {
        if
        :: CONFLICT(r, c, i) && P(r, i).state != UNPOSTED ->
            posted_before = posted_before | EDGE(i, c)
        :: else
        fi
    }
    /* Which cycle it was no longer matters, and would multiply the states. */
    posted_before = (CYCLIC(posted_before) -> EDGE(0, 1) | EDGE(1, 0) : posted_before);
    review(r, c)
}

inline ask_for_retry(r, c)
{
    front_of(r, c);
    assert(found != NONE);
    P(r, c).state = ASKS_RETRY;
    if
    :: r < calls[c].asker ->
        calls[c].asker = r;
        calls[c].front = found;
        calls[c].label = P(r, found).label
    :: else
    fi;
    publish(r, c)
}

/* Moves `winner` to the position `successor`. */
inline move_before(r)
{
    EACH(i) {
        if
        :: P(r, i).position >= successor && P(r, i).position < P(r, winner).position ->
            P(r, i).position++
        :: else
        fi
    }
    P(r, winner).position = successor
}

inline give_way(r, c)
{
    winner = NONE;
    is_behind = BIT(c);
    for (i : P(r, c).position + 1 .. N - 1) {
        other = AT(r, i);
        if
        :: winner == NONE && other != NONE && P(r, other).blocker != NONE ->
            is_behind = is_behind | (is_behind & BIT(P(r, other).blocker) -> BIT(other) : 0);
            winner = (P(r, other).passes == c -> other : NONE)
        :: else
        fi
    }
    if
    :: winner != NONE ->
        successor = P(r, winner).position;
        do
        :: successor != P(r, c).position ->
            other = AT(r, successor - 1);
            if
            :: !(is_behind & BIT(other)) && CONFLICT(r, other, winner) -> break
            :: else -> successor--
            fi
        :: else -> break
        od;
        P(r, winner).passes = NONE;
        if
        :: successor != P(r, winner).position -> move_before(r); review(r, winner)
        :: else
        fi
    :: else
    fi
}

inline challenge(r, c)
{
    front_of(r, c);
    if
    :: found == calls[c].last_front -> P(r, c).passes = found; P(r, found).challenged = 1
    :: else
    fi
}

#if defined(NO_CYCLE_BREAKING)
#define IS_PROVED(r, c) false
#elif defined(NO_PROOF)
#define IS_PROVED(r, c) true
#else
#define IS_PROVED(r, c) (OWNER(P(r, c).label) == c && P(r, c).label == calls[c].last_label)
#endif

inline learn(r, c)
{
    if
    :: calls[c].last_front != P(r, c).front ->
        P(r, c).front = calls[c].last_front;
        P(r, c).passes = NONE;
        i = COUNT((P(r, c).label > calls[c].last_label -> P(r, c).label : calls[c].last_label));
        assert(i < MOST_COUNT);
        P(r, c).label = LABEL(i + 1, c)
    :: else ->
        if
        :: calls[c].last_label > P(r, c).label -> P(r, c).label = calls[c].last_label
        :: calls[c].last_label <= P(r, c).label && IS_PROVED(r, c) -> challenge(r, c)
        :: else
        fi
    fi;
    if
    :: P(r, c).challenged && P(r, c).blocker == NONE -> P(r, c).challenged = 0; give_way(r, c)
    :: else
    fi
}

inline take_effect(r, c)
{
    EACH(i) {
        if
        :: CONFLICT(r, c, i) && (calls[i].ranks & BIT(r)) && P(r, i).state != ENDED ->
            ran_before = ran_before | EDGE(c, i);
            in_posting_order = CYCLIC(posted_before) || !(posted_before & EDGE(i, c));
            assert(in_posting_order)
        :: else
        fi
    }
    in_one_order = !CYCLIC(ran_before);
    assert(in_one_order)
}

/* Clears the place too, so that states which differ only in the past are one. */
inline leave(r, c)
{
    EACH(i) {
        if
        :: ENTERED(r, i) && P(r, i).position > P(r, c).position -> P(r, i).position--
        :: else
        fi
    }
    P(r, c).state = ENDED;
    P(r, c).position = NONE;
    P(r, c).blocker = NONE;
    P(r, c).front = NONE;
    P(r, c).passes = NONE;
    P(r, c).challenged = 0;
    P(r, c).label = 0;
    EACH(i) {
        if
        :: P(r, i).blocker == c -> review(r, i)
        :: else
        fi
    }
}

inline read_headers(r, c)
{
    calls[c].unread = calls[c].unread & ~BIT(r);
    if
    :: calls[c].last_front == NONE -> take_effect(r, c); leave(r, c)
    :: else ->
        P(r, c).state = PARKED;
        learn(r, c);
        if
        :: calls[c].unread == 0 -> calls[c].last_front = NONE; calls[c].last_label = 0
        :: else
        fi;
        review(r, c)
    fi
}

#define CAN_POST(r, c) ((calls[c].ranks & BIT(r)) && P(r, c).state == UNPOSTED)
#define CAN_MOVE(r, c) \
    ((P(r, c).state == PARKED && calls[c].published) || (calls[c].unread & BIT(r)))
#define IS_OVER(r, c) (!(calls[c].ranks & BIT(r)) || P(r, c).state == ENDED)
#define HAS_ENDED(c) (IS_OVER(0, c) && IS_OVER(1, c) && IS_OVER(2, c))

/* After a lower rank's retry request this one is never read, so its moment does not matter. */
inline ask_unheard(r, c)
{
    if
    :: P(r, c).state == PARKED && calls[c].asker < r -> P(r, c).state = ASKS_RETRY; publish(r, c)
    :: else
    fi
}

inline move(r, c)
{
    if
    :: P(r, c).state == PARKED -> ask_for_retry(r, c)
    :: else ->
        readers = (in_step && calls[c].last_front != NONE -> calls[c].unread : BIT(r));
        EACH(k) {
            if
            :: readers & BIT(k) -> read_headers(k, c)
            :: else
            fi
        }
    fi;
    EACH(k) { ask_unheard(1, k); ask_unheard(2, k) }
    skip
}

/* Fairness to a call is fairness to each of its ranks, since every attempt needs them all. */
proctype call(byte me)
{
    do
    :: d_step { CAN_MOVE(0, me) -> move(0, me) }
    :: d_step { CAN_MOVE(1, me) -> move(1, me) }
    :: d_step { CAN_MOVE(2, me) -> move(2, me) }
    od
}

/* The ranks of calls 0, 1 and 2; the pairs that conflict on ranks 0, 1 and 2. */
inline scenario(ranks0, ranks1, ranks2, pairs0, pairs1, pairs2, reads_in_step)
{
    calls[0].ranks = ranks0; calls[1].ranks = ranks1; calls[2].ranks = ranks2;
    conflicts[0] = pairs0; conflicts[1] = pairs1; conflicts[2] = pairs2;
    in_step = reads_in_step
}

init
{
    byte rank;

    atomic {
        if
        :: scenario(R01, R12, R02, TOTAL, TOTAL, TOTAL, false)
        :: scenario(R01, R01, R01, TOTAL, TOTAL, TOTAL, false)
        :: scenario(R01, R01, R12, TOTAL, TOTAL, TOTAL, false)
        :: scenario(R01, R01, R01, C01 | C12, C12 | C02, 0, false)
        :: scenario(ALL, R01, R12, TOTAL, TOTAL, TOTAL, true)
        :: scenario(ALL, ALL, R02, C01 | C12, C01 | C12, C01 | C12, true)
        :: scenario(ALL, ALL, ALL, C01, C12, C02, true)
        :: scenario(ALL, ALL, ALL, TOTAL, TOTAL, TOTAL, true)
        fi;
        for (rank : 0 .. N - 1) {
            do
            :: d_step { CAN_POST(rank, 0) -> enter(rank, 0); skip }
            :: d_step { CAN_POST(rank, 1) -> enter(rank, 1); skip }
            :: d_step { CAN_POST(rank, 2) -> enter(rank, 2); skip }
            :: else -> break
            od
        }
        run call(0); run call(1); run call(2)
    }
}

/* A run that blocks counts as one that repeats its last state. */
never
{
accept:
    do
    :: !(calls[0].ranks && HAS_ENDED(0) && HAS_ENDED(1) && HAS_ENDED(2))
    od
}
