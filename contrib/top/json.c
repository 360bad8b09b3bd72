/* A sample for scripts. zshard-top.1 lists the keys. */
#include <inttypes.h>

#include "contrib/top/disagreement.h"
#include "contrib/top/print.h"
#include "engine/log/finding.h"

typedef struct {
    FILE *out;
    int count;
} list_t;

static FILE *next_item(list_t *list)
{
    fputs(list->count++ > 0 ? "," : "", list->out);
    return list->out;
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static void print_string(FILE *out, const char *before, const char *string)
{
    zs_text_t text = {0};
    char start[sizeof text.bytes / 8];

    /* Cut beforehand, so that the closing quote always fits. */
    snprintf(start, sizeof start, "%s", string);
    zs_text_quote_json(&text, start);
    fprintf(out, "%s%s", before, text.bytes);
}

static void print_call(FILE *out, const char *key, const zs_record_t *call)
{
    static const char *const forms[] = {[ZS_BLOCKING] = "blocking",
                                        [ZS_NONBLOCKING] = "nonblocking",
                                        [ZS_PERSISTENT] = "persistent"};
    zs_text_t id = {0}, arguments = {0};

    if (!call) {
        fprintf(out, ",\"%s\":null", key);
        return;
    }
    zs_describe_id(&id, call->id);
    zs_describe_arguments(&arguments, &call->signature);
    fprintf(out,
            ",\"%s\":{\"collective\":\"%s\",\"form\":\"%s\",\"id\":\"%s\",\"arguments\":\"%s\","
            "\"bytes\":%" PRIu64 ",\"finished\":%s,\"held\":%s",
            key, zs_signature_traits(&call->signature)->name, forms[call->form], id.bytes,
            arguments.bytes, call->signature.bytes, truth(call->end),
            truth(!call->end && call->held_behind));
    print_string(out, ",\"communicator\":", call->comm);
    fputs("}", out);
}

static void print_rank(FILE *out, const top_rank_t *rank)
{
    const zs_journal_t *journal = &rank->journal;
    top_position_t position = top_rank_position(rank);

    fprintf(out, "{\"rank\":%d,\"pid\":%" PRId64, journal->world_rank, journal->pid);
    print_string(out, ",\"host\":", journal->host);
    fprintf(out, ",\"live\":%s,\"last_seen\":%.3f,\"calls\":%" PRIu64 ",\"bytes\":%" PRIu64,
            truth(rank->is_live), top_rank_last_seen(rank), journal->count, journal->moved_bytes);
    if (rank->is_live) {
        fprintf(out, ",\"calls_per_second\":%.1f,\"bytes_per_second\":%.0f,\"waiting_share\":%.3f",
                rank->call_rate, rank->byte_rate, rank->waiting_share);
    } else {
        fputs(",\"calls_per_second\":null,\"bytes_per_second\":null,\"waiting_share\":null", out);
    }
    print_call(out, "call", position.unfinished > 0 ? position.call : NULL);
    print_call(out, "last_call", rank->call_count > 0 ? rank->calls[rank->call_count - 1] : NULL);
    fprintf(out, ",\"unfinished\":%d,\"seconds\":%.3f,\"awaits\":", position.unfinished,
            position.seconds);
    if (position.awaited >= 0) {
        fprintf(out, "%d}", position.awaited);
    } else {
        fputs("null}", out);
    }
}

static void print_disagreement(void *list, const top_disagreement_t *disagreement)
{
    const top_party_t *parties = disagreement->parties;
    FILE *out = next_item(list);

    fprintf(out, "{\"kind\":\"%s\",\"unnamed\":%d,\"sides\":[",
            disagreement->is_mismatch ? "mismatch" : "never made", disagreement->unnamed);
    for (int first = 0, end = 0; first < disagreement->count; first = end) {
        fputs(first > 0 ? ",{\"ranks\":[" : "{\"ranks\":[", out);
        for (; end < disagreement->count && parties[end].side == parties[first].side; end++) {
            fprintf(out, "%s%d", end > first ? "," : "", parties[end].rank->journal.world_rank);
        }
        fputs("]", out);
        print_call(out, "call", parties[first].call);
        fputs("}", out);
    }
    fputs("]}", out);
}

static void print_findings(FILE *out, const top_job_t *job)
{
    list_t stopped = {out, 0}, missing = {out, 0};
    zs_text_t nonfinite = {0};

    if (job->straggler.rank >= 0) {
        fprintf(out, ",\"straggler\":{\"rank\":%d,\"share\":%.3f,\"seconds\":%.3f}",
                job->straggler.rank, job->straggler.share, job->straggler.seconds);
    } else {
        fputs(",\"straggler\":null", out);
    }
    zs_describe_finding_in_json(&nonfinite, &job->nonfinite);
    fprintf(out, ",\"nonfinite\":%s", nonfinite.bytes);
    fputs(",\"disagreements\":[", out);
    top_find_disagreements(job, print_disagreement, &(list_t){out, 0});
    fputs("],\"stopped_first\":[", out);
    for (int i = 0; i < job->count; i++) {
        if (top_job_stopped_first(job, job->ranks[i])) {
            fprintf(next_item(&stopped), "%d", job->ranks[i]->journal.world_rank);
        }
    }
    fputs("],\"missing\":[", out);
    for (int i = 0, first, last; i <= job->count; i++) {
        if (top_job_gap(job, i, &first, &last)) {
            fprintf(next_item(&missing), "[%d,%d]", first, last);
        }
    }
    fputs("]", out);
}

static void print_job(FILE *out, const top_job_t *job)
{
    list_t ranks = {out, 0};

    fprintf(out, "{\"id\":\"%s\",\"state\":\"%s\",\"size\":%d,\"started\":%.3f", job->id,
            top_job_state(job), job->size, job->started);
    print_string(out, ",\"program\":", job->ranks[0]->journal.program);
    print_findings(out, job);
    fputs(",\"ranks\":[", out);
    for (int i = 0; i < job->count; i++) {
        print_rank(next_item(&ranks), job->ranks[i]);
    }
    fputs("]}", out);
}

void top_print_json(FILE *out, const top_sample_t *sample)
{
    list_t jobs = {out, 0}, problems = {out, 0};

    fprintf(out, "{\"time\":%.3f,\"jobs\":[", sample->time);
    for (size_t i = 0; i < sample->job_count; i++) {
        print_job(next_item(&jobs), &sample->jobs[i]);
    }
    fputs("],\"problems\":[", out);
    for (size_t i = 0; i < sample->problem_count; i++) {
        print_string(next_item(&problems), "{\"path\":", sample->problems[i].path);
        print_string(out, ",\"problem\":", sample->problems[i].what);
        fputs("}", out);
    }
    fputs("]}\n", out);
}
