/*
 * Across hosts, a stalled rank cannot see who is missing, so it asks every rank. Each that is
 * inside MPI answers from the journals, for itself and for a few other ranks of its machine. Of two
 * ranks that ask at once the lower goes on, and a rank that has been asked leaves the report to the
 * asker, until it hears that the asker's call has ended.
 */
#include <math.h>
#include <stdlib.h>

#include "engine/describe.h"
#include "engine/network.h"
#include "engine/watchdog.h"

enum { MOST_ANSWERS = 4 };

static const double ANSWER_TIME = 0.5;

typedef struct {
    int32_t world_rank;
    uint8_t has_posted, is_held;
    char last_calls[ZS_LAST_CALLS_BYTES];
} answer_t;

/* A rank that is away has posted the call, but only a neighbour has said so. */
typedef enum { SILENT, LATE, AWAY, POSTED } presence_t;

typedef struct zs_roll_call {
    zs_stall_t stall;
    bool ends_job;
    double deadline;
    int answer_count;
    answer_t answers[ZS_STALL_DETAILS];
    int answer_ranks[ZS_STALL_DETAILS];
    presence_t presence[];
} roll_call_t;

/* A record that has left the journal is older than any there, so a later call stands for it. */
static void find_call(const zs_journal_t *journal, const zs_notice_t *question, answer_t *answer)
{
    uint64_t count = journal->count;
    uint64_t same_kind =
        question->number & ZS_PERSISTENT_BIT ? UINT64_MAX << 32 : ZS_PERSISTENT_BIT;
    zs_record_t record;

    for (uint64_t number = count - zs_min(count, ZS_JOURNAL_RECORDS) + 1; number <= count;
         number++) {
        if (zs_journal_read(journal, number, &record) && record.form != ZS_HOLD &&
            record.team == (uint32_t)question->team &&
            ((record.id ^ question->number) & same_kind) == 0) {
            /* An earlier communicator may have had the same label, so the newest record counts. */
            answer->has_posted = record.id >= question->number;
            answer->is_held |=
                record.id == question->number && record.end == 0 && record.held_behind != 0;
        }
    }
}

static bool answer_for(zs_engine_t *engine, const zs_process_t *process,
                       const zs_notice_t *question, answer_t *answer)
{
    const zs_journal_t *journal = zs_journal_of(engine, process);
    zs_text_t text = {0};

    *answer = (answer_t){.world_rank = process->world_rank};
    if (journal) {
        find_call(journal, question, answer);
        answer->is_held |= zs_stall_last_calls(&text, engine, journal) && !answer->has_posted;
        memcpy(answer->last_calls, text.bytes, zs_min(text.length, sizeof answer->last_calls - 1));
    }
    return journal != NULL;
}

static bool is_late(const answer_t *answer)
{
    return !answer->has_posted || answer->is_held;
}

/*
 * For this rank, for late neighbours, and for the neighbour before it, which may have posted and
 * left MPI. `members` has a bit for each rank of the job. Returns how many answers it wrote.
 */
static int write_answers(zs_engine_t *engine, const zs_notice_t *question, answer_t *answers)
{
    const uint8_t *members = (const uint8_t *)(question + 1);
    int own = engine->settings.world_rank;
    zs_process_t process = {.world_rank = own};
    zs_process_t before = process;
    int count = answer_for(engine, &process, question, answers);

    for (int i = 0; count < MOST_ANSWERS && engine->runtime.local_process(i, &process); i++) {
        int rank = process.world_rank;
        if (rank != own && members[rank / 8] >> rank % 8 & 1) {
            /* Before the first comes the last. */
            before = rank < own || before.world_rank >= own ? process : before;
            count +=
                answer_for(engine, &process, question, &answers[count]) && is_late(&answers[count]);
        }
    }
    if (count < MOST_ANSWERS && before.world_rank != own) {
        count +=
            answer_for(engine, &before, question, &answers[count]) && !is_late(&answers[count]);
    }
    return count;
}

/* Takes the place of one that matters less, if there is no room. */
static void keep_answer(roll_call_t *roll, int rank, const answer_t *answer)
{
    int place = 0;

    if (roll->answer_count < ZS_STALL_DETAILS) {
        place = roll->answer_count++;
    } else {
        while (place < ZS_STALL_DETAILS &&
               roll->presence[roll->answer_ranks[place]] <= roll->presence[rank]) {
            place++;
        }
    }
    if (place < ZS_STALL_DETAILS) {
        roll->answers[place] = *answer;
        roll->answer_ranks[place] = rank;
    }
}

static void note_answer(roll_call_t *roll, int sender, const answer_t *answer)
{
    for (int rank = 0; rank < roll->stall.ranks; rank++) {
        presence_t *presence = &roll->presence[rank];
        if (roll->stall.world_ranks[rank] != answer->world_rank) {
            continue;
        }
        if (answer->world_rank == sender && (*presence == AWAY || !is_late(answer))) {
            *presence = *presence == LATE ? LATE : POSTED;
        } else if (*presence == SILENT) {
            *presence = is_late(answer) ? LATE : AWAY;
            keep_answer(roll, rank, answer);
        }
    }
}

static size_t question_bytes(const zs_engine_t *engine)
{
    return sizeof(zs_notice_t) + zs_divide_up((size_t)engine->settings.world_size, 8);
}

static void ask(zs_engine_t *engine, roll_call_t *roll, zs_notice_t *question)
{
    const zs_stall_t *stall = &roll->stall;
    answer_t answers[MOST_ANSWERS];

    *question = (zs_notice_t){.kind = roll->ends_job ? ZS_NOTICE_LAST_QUESTION : ZS_NOTICE_QUESTION,
                              .sender = engine->settings.world_rank,
                              .team = stall->call.team,
                              .number = stall->call.id,
                              .serial = ++engine->questions};
    for (int rank = 0; rank < stall->ranks; rank++) {
        ((uint8_t *)(question + 1))[stall->world_ranks[rank] / 8] |=
            1 << stall->world_ranks[rank] % 8;
    }
    for (int rank = 0; rank < stall->ranks; rank++) {
        if (rank != stall->rank) {
            zs_engine_notify(engine, stall->world_ranks[rank], question, question_bytes(engine));
        }
    }
    roll->presence[stall->rank] = POSTED;
    for (int i = 0, count = write_answers(engine, question, answers); i < count; i++) {
        note_answer(roll, engine->settings.world_rank, &answers[i]);
    }
}

void zs_roll_call_cancel(zs_engine_t *engine)
{
    if (engine->roll_call) {
        zs_stall_cleanup(&engine->roll_call->stall);
        free(engine->roll_call);
        engine->roll_call = NULL;
    }
}

static void release(zs_engine_t *engine, int world_rank)
{
    const zs_notice_t notice = {.kind = ZS_NOTICE_RELEASE, .sender = engine->settings.world_rank};

    /* Without a link it was never asked. */
    if (world_rank != notice.sender && zs_net_link(engine->net, world_rank)) {
        zs_engine_notify(engine, world_rank, &notice, sizeof notice);
    }
}

void zs_roll_call_release(const zs_team_t *team)
{
    zs_engine_t *engine = team->engine;

    for (int rank = 0; engine->net && rank < team->ranks; rank++) {
        release(engine, engine->runtime.world_rank(team->comm, rank));
    }
}

void zs_roll_call_begin(zs_engine_t *engine, zs_stall_t *stall, bool ends_job)
{
    roll_call_t *roll = calloc(1, sizeof *roll + (size_t)stall->ranks * sizeof(presence_t));
    zs_notice_t *question = calloc(1, question_bytes(engine));

    if (roll && question) {
        pthread_mutex_lock(&engine->notices_lock);
        zs_roll_call_cancel(engine);
        engine->roll_call = roll;
        roll->stall = *stall;
        roll->ends_job = ends_job;
        stall->awaited = NULL;
        stall->world_ranks = NULL;
        ask(engine, roll, question);
        /* Another thread may have ended the call, and sent its release ahead of the question. */
        for (int rank = 0; stall->closed_reports != engine->closed_reports && rank < stall->ranks;
             rank++) {
            release(engine, roll->stall.world_ranks[rank]);
        }
        roll->deadline = engine->runtime.clock(false) + ANSWER_TIME;
        pthread_mutex_unlock(&engine->notices_lock);
    } else {
        free(roll);
        zs_stall_report(engine, stall, ends_job);
    }
    free(question);
}

static void hear_question(zs_engine_t *engine, const zs_notice_t *question, double now)
{
    struct {
        zs_notice_t notice;
        answer_t answers[MOST_ANSWERS];
    } reply = {.notice = {.kind = ZS_NOTICE_ANSWER,
                          .sender = engine->settings.world_rank,
                          .serial = question->serial}};
    bool ends_job = question->kind == ZS_NOTICE_LAST_QUESTION;
    int count = write_answers(engine, question, reply.answers);

    zs_engine_notify(engine, question->sender, &reply.notice,
                     sizeof reply.notice + (size_t)count * sizeof(answer_t));
    engine->asked_at[ends_job] = now;
    if (!ends_job) {
        engine->asker = question->sender;
        engine->asker_covers_until = INFINITY;
    }
    if (engine->roll_call && engine->roll_call->ends_job == ends_job &&
        question->sender < engine->settings.world_rank) {
        engine->yielded_report =
            ends_job ? engine->yielded_report : engine->notice_board->open_report;
        zs_watchdog_stand_down(engine, ends_job);
        zs_roll_call_cancel(engine);
    }
}

/* As on one host, calls that stalled behind the asker's get as long again to recover. */
static void hear_release(zs_engine_t *engine, int sender, double now)
{
    if (sender == engine->asker) {
        engine->asker_covers_until = now + engine->settings.warn_after;
    }
    if (engine->yielded_report && sender < engine->settings.world_rank) {
        zs_watchdog_close_on_host(engine, engine->yielded_report);
        engine->yielded_report = 0;
    }
}

void zs_roll_call_hear(zs_engine_t *engine, const zs_notice_t *notice, size_t bytes, double now)
{
    if ((notice->kind == ZS_NOTICE_QUESTION || notice->kind == ZS_NOTICE_LAST_QUESTION) &&
        bytes == question_bytes(engine)) {
        hear_question(engine, notice, now);
    } else if (notice->kind == ZS_NOTICE_RELEASE) {
        hear_release(engine, notice->sender, now);
    } else if (notice->kind == ZS_NOTICE_ANSWER && engine->roll_call &&
               notice->serial == engine->questions) {
        for (size_t i = 0; i < (bytes - sizeof *notice) / sizeof(answer_t); i++) {
            note_answer(engine->roll_call, notice->sender, (const answer_t *)(notice + 1) + i);
        }
    }
}

/* The late and the silent; or else those away; or else whom the call itself was waiting for. */
static bool mark_awaited(roll_call_t *roll)
{
    zs_stall_t *stall = &roll->stall;
    presence_t least = POSTED;

    for (int rank = 0; rank < stall->ranks; rank++) {
        least = roll->presence[rank] < least ? roll->presence[rank] : least;
    }
    stall->any_silent = least == SILENT;
    stall->all_arrived = least >= AWAY;
    for (int rank = 0; least != POSTED && rank < stall->ranks; rank++) {
        stall->awaited[rank] = roll->presence[rank] <= (stall->all_arrived ? AWAY : LATE);
    }
    return least != POSTED;
}

static void add_details(roll_call_t *roll)
{
    zs_stall_t *stall = &roll->stall;

    zs_stall_choose_details(stall);
    for (int i = 0; i < stall->detail_count; i++) {
        for (answer_t *answer = roll->answers; answer < roll->answers + roll->answer_count;
             answer++) {
            if (answer->world_rank == stall->world_ranks[stall->details[i].rank]) {
                answer->last_calls[sizeof answer->last_calls - 1] = '\0';
                stall->details[i].last_calls = answer->last_calls;
                stall->details[i].is_held = answer->is_held;
            }
        }
    }
}

/* Nobody need have had a link to a rank that died, until now. */
static void look_for_losses(zs_engine_t *engine, const roll_call_t *roll)
{
    for (int rank = 0; rank < roll->stall.ranks; rank++) {
        const zs_link_t *link = zs_net_link(engine->net, roll->stall.world_ranks[rank]);
        if (roll->presence[rank] != POSTED && link && zs_link_failure(link)) {
            zs_engine_lose(engine, roll->stall.team_key, rank, zs_link_failure(link), true);
        }
    }
}

void zs_roll_call_progress(zs_engine_t *engine, double now)
{
    roll_call_t *roll = engine->roll_call;

    if (!roll || now < roll->deadline) {
        return;
    }
    /* An old call in a long queue that is moving has not stalled. */
    if (mark_awaited(roll) || !roll->stall.team_is_moving) {
        add_details(roll);
        zs_stall_report(engine, &roll->stall, roll->ends_job);
        look_for_losses(engine, roll);
    } else {
        zs_watchdog_stand_down(engine, roll->ends_job);
    }
    zs_roll_call_cancel(engine);
}
