/* Writes the host's journals in the Trace Event format, which Perfetto opens. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/log/describe.h"
#include "engine/log/report.h"

static void add_json_string(zs_text_t *text, const char *string)
{
    zs_text_add(text, "\"");
    for (const unsigned char *next = (const unsigned char *)string; *next;) {
        int length =
            *next >= 0x80 ? zs_utf8_length(next) : *next >= ' ' && *next != '"' && *next != '\\';
        if (length > 0) {
            zs_text_add(text, "%.*s", length, (const char *)next);
        } else {
            zs_text_add(text, "\\u%04x", *next);
        }
        next += length > 0 ? length : 1;
    }
    zs_text_add(text, "\"");
}

/* Without %f, which would follow the program's locale. */
static void add_microseconds(zs_text_t *text, const char *name, int64_t nanoseconds)
{
    zs_text_add(text, ",\"%s\":%" PRId64 ".%03d", name, nanoseconds / 1000,
                (int)(nanoseconds % 1000));
}

static void add_event(zs_text_t *text, const zs_record_t *record, int world_rank, int lane,
                      const zs_timescale_t *scale)
{
    int64_t epoch = (int64_t)(scale->time * 1e9);
    int64_t begin = epoch - (int64_t)(zs_seconds_ago(scale, record->begin) * 1e9);
    int64_t end = record->end ? epoch - (int64_t)(zs_seconds_ago(scale, record->end) * 1e9) : epoch;
    zs_text_t call = {0};
    zs_text_t arguments = {0};

    if (record->form == ZS_HOLD) {
        zs_describe_record(&call, record);
    } else {
        zs_describe_id(&call, record->id);
        zs_describe_arguments(&arguments, &record->signature);
    }
    zs_text_add(text, ",\n{\"ph\":\"X\",\"pid\":%d,\"tid\":%d,\"name\":\"%s%s\"", world_rank + 1,
                (world_rank + 1) * 1000 + lane, record->form == ZS_NONBLOCKING ? "i" : "",
                record->form == ZS_HOLD ? "hold"
                                        : zs_collectives[record->signature.collective].name);
    add_microseconds(text, "ts", begin);
    add_microseconds(text, "dur", end > begin ? end - begin : 0);
    zs_text_add(text, ",\"args\":{\"communicator\":");
    add_json_string(text, record->comm);
    zs_text_add(text, ",\"call\":\"%s\",\"arguments\":\"%s\",\"finished\":%s}}", call.bytes,
                arguments.bytes, record->end ? "true" : "false");
}

/* Slices of one track must nest, so calls that overlap go in separate lanes. */
static void write_process(FILE *file, const zs_process_t *process, const zs_journal_t *journal,
                          const zs_timescale_t *scale)
{
    uint64_t lane_ends[ZS_JOURNAL_RECORDS] = {0};
    uint64_t count = journal->count;
    zs_text_t name = {0};
    zs_text_t text = {0};
    zs_record_t record;

    zs_text_add(&name, "rank %d (pid %ld on %s)", process->world_rank, process->pid, process->host);
    zs_text_add(&text, ",\n{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\",\"args\":{\"name\":",
                process->world_rank + 1);
    add_json_string(&text, name.bytes);
    (void)fprintf(file, "%s}}", text.bytes);
    for (uint64_t number = count - zs_min(count, ZS_JOURNAL_RECORDS) + 1; number <= count;
         number++) {
        if (zs_journal_read(journal, number, &record)) {
            int lane = 0;
            while (lane_ends[lane] > record.begin) {
                lane++;
            }
            lane_ends[lane] = record.end ? record.end : UINT64_MAX;
            text.length = 0;
            add_event(&text, &record, process->world_rank, lane, scale);
            (void)fputs(text.bytes, file);
        }
    }
}

void zs_engine_prepare_trace(zs_engine_t *engine)
{
    zs_process_t process;
    int count = 0;

    engine->traced = calloc((size_t)engine->settings.local_ranks, sizeof *engine->traced);
    while (engine->traced && count < engine->settings.local_ranks &&
           engine->runtime.local_process(count, &process)) {
        engine->traced[count].process = process;
        engine->traced[count++].journal = zs_journal_of(engine, &process);
    }
}

static bool write_file(zs_engine_t *engine, const char *path)
{
    zs_timescale_t scale = zs_timescale(engine);
    FILE *file = fopen(path, "we");

    if (!file) {
        return false;
    }
    (void)fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
                "{\"ph\":\"M\",\"pid\":0,\"name\":\"process_name\",\"args\":{\"name\":\"zshard\"}}",
                file);
    for (int i = 0; engine->traced && i < engine->settings.local_ranks; i++) {
        if (engine->traced[i].journal) {
            write_process(file, &engine->traced[i].process, engine->traced[i].journal, &scale);
        }
    }
    (void)fputs("\n]}\n", file);
    bool failed = ferror(file);
    return fclose(file) == 0 && !failed;
}

bool zs_trace_write(zs_engine_t *engine, const char *path)
{
    zs_text_t text = {0};

    if (write_file(engine, path)) {
        return true;
    }
    const char *reason = strerror(errno);
    zs_text_add(&text, "zshard: rank %d cannot write the trace ", engine->settings.world_rank);
    zs_text_quote(&text, path);
    zs_text_add(&text, " (%s). Set coll_zshard_trace to a file in a writable folder.\n", reason);
    engine->runtime.print(text.bytes);
    return false;
}
