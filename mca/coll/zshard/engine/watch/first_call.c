/*
 * Who holds up a team's wire-up on one machine. Ranks pass each other's entries on, so the one that
 * a rank waits for may be waiting too. The journals tell who is really missing.
 */
#include "engine/watch/watchdog.h"

typedef enum { LATE, AWAY, UNKNOWN, PRESENT } attendance_t;

/* An earlier communicator may have had the same label, but its calls ended before `begin`. */
static attendance_t attendance_in(const zs_journal_t *journal, uint32_t team, uint64_t begin,
                                  double away_since)
{
    uint64_t count = journal->count;
    zs_record_t record;

    for (uint64_t number = count; number > count - zs_min(count, ZS_JOURNAL_RECORDS); number--) {
        if (zs_journal_read(journal, number, &record) && record.form != ZS_HOLD &&
            record.team == team && (record.end == 0 || record.end >= begin)) {
            return record.end == 0 && journal->progressed_at < away_since ? AWAY : PRESENT;
        }
    }
    return LATE;
}

static attendance_t attendance_of(zs_engine_t *engine, const zs_stall_t *stall, int rank,
                                  double now)
{
    zs_record_t own;
    zs_process_t process;

    if (rank == stall->rank) {
        return PRESENT;
    }
    engine->runtime.find_process(stall->world_ranks[rank], &process);
    const zs_journal_t *journal = zs_journal_of(engine, &process);
    uint64_t begin = zs_journal_read(engine->journal, stall->call.number, &own) ? own.begin : 0;
    /* A rank that has made no progress for half of the stall is outside MPI. */
    return journal ? attendance_in(journal, stall->call.team, begin, now - stall->seconds / 2)
                   : UNKNOWN;
}

void zs_stall_find_absent(zs_engine_t *engine, zs_stall_t *stall, double now)
{
    attendance_t least = PRESENT;

    for (int rank = 0; rank < stall->ranks; rank++) {
        attendance_t attendance = attendance_of(engine, stall, rank, now);
        if (attendance < least) {
            least = attendance;
            memset(stall->awaited, 0, (size_t)stall->ranks * sizeof *stall->awaited);
        }
        stall->awaited[rank] |= attendance == least && least != PRESENT;
    }
    stall->all_arrived = least == AWAY || least == PRESENT;
    zs_stall_choose_details(stall);
}
