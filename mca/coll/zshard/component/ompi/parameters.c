/*
 * Each parameter is declared once, here. They are registered as strings, because Open MPI reads a
 * number it does not understand as zero, without a word.
 */
#include "component/component.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "component/ompi/parameter_files.h"
#include "opal/util/argv.h"

#define BYTES "a number of bytes, which K, M or G may follow"

typedef struct {
    const char *name, *initial;
    bool (*read)(const char *text, zs_parameters_t *into);
    const char *expected;
    mca_base_var_info_lvl_t level;
    const char *help;
    char *text; /* Open MPI's */
} parameter_t;

/* Leaves `*rest` after the digits. */
static bool read_digits(const char *text, const char **rest, size_t *value)
{
    char *end;

    errno = 0;
    *value = strtoull(text, &end, 10);
    *rest = end;
    return isdigit((unsigned char)text[0]) && errno == 0;
}

static bool read_bytes(const char *text, size_t least, size_t most, size_t *bytes)
{
    static const char units[] = "KMGT";
    const char *rest;
    size_t value;

    if (!read_digits(text, &rest, &value)) {
        return false;
    }
    rest += *rest == ' ';
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    rest += unit != NULL;
    if ((*rest && strcasecmp(rest, "B") != 0 && !(unit && strcasecmp(rest, "iB") == 0)) ||
        value > most >> shift || value << shift < least) {
        return false;
    }
    *bytes = value << shift;
    return true;
}

static bool read_bytes_or_auto(const char *text, size_t least, size_t most, size_t *bytes)
{
    *bytes = ZS_AUTO;
    return strcasecmp(text, "auto") == 0 || read_bytes(text, least, most, bytes);
}

/* Without strtod, which would follow the program's locale. */
static bool read_seconds(const char *text, double *seconds)
{
    const char *rest;
    size_t whole;

    if (!read_digits(text, &rest, &whole)) {
        return false;
    }
    *seconds = (double)whole;
    if (*rest == '.') {
        double place = 1;
        while (isdigit((unsigned char)*++rest)) {
            place /= 10;
            *seconds += place * (*rest - '0');
        }
    }
    return *rest == '\0';
}

/* The word's index, or -1. */
static int read_choice(const char *text, const char *const *words)
{
    for (int index = 0; words[index]; index++) {
        if (strcasecmp(text, words[index]) == 0) {
            return index;
        }
    }
    return -1;
}

static bool read_priority(const char *text, zs_parameters_t *into)
{
    const char *rest;
    size_t value;
    bool valid = read_digits(text, &rest, &value) && *rest == '\0' && value <= 100;

    into->priority = (int)value;
    return valid;
}

static bool read_switch(const char *text, bool *is_on)
{
    int index = read_choice(text, (const char *const[]){"0", "1", "false", "true", "no", "yes",
                                                        "off", "on", "disabled", "enabled", NULL});

    *is_on = index % 2 == 1;
    return index >= 0;
}

static bool read_report(const char *text, zs_parameters_t *into)
{
    return read_switch(text, &into->report);
}

static bool read_progress_thread(const char *text, zs_parameters_t *into)
{
    return read_switch(text, &into->progress_thread);
}

static bool read_swap(const char *text, zs_parameters_t *into)
{
    return read_switch(text, &into->settings.swaps);
}

static bool read_empty_calls(const char *text, zs_parameters_t *into)
{
    return read_switch(text, &into->settings.empty_calls);
}

static bool read_short_bcast(const char *text, zs_parameters_t *into)
{
    int index = read_choice(text, (const char *const[]){[ZS_SHORT_BCAST_PAD] = "pad",
                                                        [ZS_SHORT_BCAST_KEEP] = "keep",
                                                        [ZS_SHORT_BCAST_ERROR] = "error",
                                                        NULL});

    into->settings.short_bcast = (zs_short_bcast_t)index;
    return index >= 0;
}

static bool read_bucket_limit(const char *text, zs_parameters_t *into)
{
    return read_bytes_or_auto(text, 0, ZS_AUTO - 1, &into->settings.bucket_limit);
}

static bool read_bucket_idle(const char *text, zs_parameters_t *into)
{
    return read_seconds(text, &into->settings.bucket_idle);
}

static bool read_warn_after(const char *text, zs_parameters_t *into)
{
    return read_seconds(text, &into->settings.warn_after);
}

static bool read_timeout(const char *text, zs_parameters_t *into)
{
    return read_seconds(text, &into->settings.timeout);
}

/* Made absolute now, since the program may change its folder. Leaves room for a host's name. */
static bool read_trace(const char *text, zs_parameters_t *into)
{
    char folder[PATH_MAX] = "";
    size_t room = sizeof into->trace - (size_t)2 * ZS_NAME_BYTES;
    bool is_relative = text[0] != '\0' && text[0] != '/' && getcwd(folder, sizeof folder);

    return (size_t)snprintf(into->trace, room, "%s%s%s", folder, is_relative ? "/" : "", text) <
           room;
}

static bool read_isa(const char *text, zs_parameters_t *into)
{
    static const char *const names[] = {"auto", "avx512", "avx2", "neon", "portable", NULL};
    int index = read_choice(text, names);

    into->settings.host_memory = index >= 0 ? zs_host_memory(names[index]) : NULL;
    return into->settings.host_memory != NULL;
}

static bool read_chunk_size(const char *text, zs_parameters_t *into)
{
    return read_bytes_or_auto(text, 4 << 10, 1 << 20, &into->settings.tuning.chunk_size);
}

static bool read_stream_threshold(const char *text, zs_parameters_t *into)
{
    return read_bytes_or_auto(text, 0, ZS_AUTO - 1, &into->settings.tuning.stream_threshold);
}

static bool read_eager_size(const char *text, zs_parameters_t *into)
{
    return read_bytes_or_auto(text, 4 << 10, 1 << 20, &into->settings.tuning.eager_size);
}

static bool read_allreduce_switch(const char *text, zs_parameters_t *into)
{
    return read_bytes(text, 0, SIZE_MAX, &into->settings.tuning.allreduce_switch);
}

static bool read_staging_size(const char *text, zs_parameters_t *into)
{
    return read_bytes(text, 0, 1 << 30, &into->settings.staging_size);
}

static bool read_cuda(const char *text, zs_parameters_t *into)
{
    return read_switch(text, &into->cuda);
}

static bool read_cuda_ipc(const char *text, zs_parameters_t *into)
{
    return read_switch(text, &into->settings.cuda_ipc);
}

static bool read_cuda_ucx(const char *text, zs_parameters_t *into)
{
    return read_switch(text, &into->settings.cuda_ucx);
}

static bool read_cuda_chunk(const char *text, zs_parameters_t *into)
{
    return read_bytes(text, 4 << 10, 1 << 30, &into->settings.cuda_chunk);
}

static bool read_cuda_idle(const char *text, zs_parameters_t *into)
{
    into->settings.cuda_idle = INFINITY;
    return strcasecmp(text, "never") == 0 || read_seconds(text, &into->settings.cuda_idle);
}

static parameter_t parameters[] = {
    {"priority", "95", read_priority, "a whole number from 0 to 100", OPAL_INFO_LVL_3,
     "Priority among the coll components, from 0 to 100, the same on all ranks. zshard runs only "
     "if the parameter coll names it",
     NULL},
    {"report", "0", read_report, "0 or 1", OPAL_INFO_LVL_2,
     "If 1, rank 0 prints at MPI_Finalize what zshard served and repaired", NULL},
    {"short_bcast", "pad", read_short_bcast, "pad, keep or error", OPAL_INFO_LVL_2,
     "When a broadcast's root sends less than a receiver expects: pad (the rest becomes -1 if it "
     "is signed integers, and is kept otherwise), keep, or error",
     NULL},
    {"empty_calls", "1", read_empty_calls, "0 or 1", OPAL_INFO_LVL_3,
     "If 1, calls of zero elements are matched like any other. If 0, Open MPI drops them. The same "
     "on all ranks",
     NULL},
    {"warn_after", "60", read_warn_after, "a number of seconds", OPAL_INFO_LVL_2,
     "Seconds after which a stalled call is reported, with the ranks that it waits for. It keeps "
     "waiting. 0 is never",
     NULL},
    {"timeout", "0", read_timeout, "a number of seconds", OPAL_INFO_LVL_2,
     "Seconds after which a stalled call is reported and ends the job. 0 is never", NULL},
    {"trace", "", read_trace, "a shorter path", OPAL_INFO_LVL_2,
     "A file for the ranks' last calls, which Perfetto opens. Written in MPI_Finalize or at a "
     "timeout, and, with .stall added, when a stall is reported",
     NULL},
    {"progress_thread", "0", read_progress_thread, "0 or 1", OPAL_INFO_LVL_2,
     "If 1, a thread advances nonblocking calls while the program is outside MPI. It sleeps while "
     "none is pending",
     NULL},
    {"bucket_limit", "auto", read_bucket_limit, "auto or " BYTES, OPAL_INFO_LVL_2,
     "Most bytes a process holds in buckets, the copies that free a pending call's send buffer. "
     "auto is a quarter of the process's share of the host's memory",
     NULL},
    {"bucket_idle", "30", read_bucket_idle, "a number of seconds", OPAL_INFO_LVL_3,
     "Seconds after which unused bucket memory is returned to the system", NULL},
    {"isa", "auto", read_isa, "auto, portable, or one of avx512, avx2 and neon that this CPU has",
     OPAL_INFO_LVL_3,
     "Instruction set of the reductions and copies: auto, avx512, avx2, neon or portable. All give "
     "the same bits",
     NULL},
    {"chunk_size", "auto", read_chunk_size, "auto or a number of bytes from 4K to 1M",
     OPAL_INFO_LVL_3,
     "Most bytes that a pipeline moves in one step, from 4K to 1M. auto follows the L2 cache",
     NULL},
    {"stream_threshold", "auto", read_stream_threshold, "auto or " BYTES, OPAL_INFO_LVL_3,
     "Buckets and tensors of at least this many bytes take non-temporal stores. auto is 3/4 of a "
     "rank's share of the last-level cache, and on a recent Xeon at most twice the L2",
     NULL},
    {"eager_size", "auto", read_eager_size, "auto or a number of bytes from 4K to 1M",
     OPAL_INFO_LVL_3,
     "Most bytes of input that a call on one host passes on in one piece, where a larger one takes "
     "a pipeline. From 4K to 1M. auto follows the L2 cache",
     NULL},
    {"allreduce_switch", "8K", read_allreduce_switch, BYTES, OPAL_INFO_LVL_3,
     "Extra bytes that a rank will read from other ranks to finish an allreduce in one step rather "
     "than two",
     NULL},
    {"swap", "1", read_swap, "0 or 1", OPAL_INFO_LVL_3,
     "If 1, two ranks pass their pipeline's chunks back and forth. If 0, each writes only its own, "
     "as more ranks do",
     NULL},
    {"staging_size", "8M", read_staging_size, "a number of bytes from 0 to 1G", OPAL_INFO_LVL_3,
     "Bytes of shared memory that a process sets aside for pipelines. Without it, calls go more "
     "slowly through their communicator's reserve",
     NULL},
    {"cuda", "1", read_cuda, "0 or 1", OPAL_INFO_LVL_3,
     "If 0, CUDA's driver is not loaded, and every buffer is taken for host memory", NULL},
    {"cuda_ipc", "1", read_cuda_ipc, "0 or 1", OPAL_INFO_LVL_3,
     "If 0, ranks do not map each other's device memory, and data passes through pinned host "
     "memory",
     NULL},
    {"cuda_ucx", "1", read_cuda_ucx, "0 or 1", OPAL_INFO_LVL_3,
     "If 0, device memory is never handed to UCX, and crosses hosts through pinned host memory",
     NULL},
    {"cuda_idle", "never", read_cuda_idle, "never or a number of seconds", OPAL_INFO_LVL_3,
     "Seconds after which unused device and pinned memory is freed. The MPI call that does so "
     "waits for all kernels on the device",
     NULL},
    {"cuda_chunk", "4M", read_cuda_chunk, "a number of bytes from 4K to 1G", OPAL_INFO_LVL_3,
     "Most bytes that a pipeline between a host's devices moves in one step. A call takes four "
     "such chunks of device memory",
     NULL},
};

enum { PARAMETER_COUNT = sizeof parameters / sizeof *parameters };

/* MPI_T may change these for later communicators, which is how zshard-bench --tune tries them. */
static bool is_tuning(const parameter_t *parameter)
{
    return parameter->read == read_chunk_size || parameter->read == read_stream_threshold ||
           parameter->read == read_eager_size || parameter->read == read_allreduce_switch;
}

int zs_parameters_register(void)
{
    for (parameter_t *parameter = parameters; parameter < parameters + PARAMETER_COUNT;
         parameter++) {
        parameter->text = (char *)parameter->initial;
        int index = mca_base_component_var_register(
            &mca_coll_zshard_component.collm_version, parameter->name, parameter->help,
            MCA_BASE_VAR_TYPE_STRING, NULL, 0,
            is_tuning(parameter) ? MCA_BASE_VAR_FLAG_SETTABLE : 0, parameter->level,
            is_tuning(parameter) ? MCA_BASE_VAR_SCOPE_LOCAL : MCA_BASE_VAR_SCOPE_READONLY,
            &parameter->text);
        if (index < 0) {
            return index;
        }
    }
    return OMPI_SUCCESS;
}

static bool is_parameter(const char *name, size_t length)
{
    for (int i = 0; i < PARAMETER_COUNT; i++) {
        if (strlen(parameters[i].name) == length &&
            strncmp(parameters[i].name, name, length) == 0) {
            return true;
        }
    }
    return false;
}

/* mpirun hands its --mca options on in the environment. Open MPI ignores a misspelt one. */
static void warn_of_unknown_names(void)
{
    static const char variable[] = "OMPI_MCA_";
    static const char prefix[] = "OMPI_MCA_coll_zshard_";

    for (char **entry = environ; *entry; entry++) {
        size_t length = strcspn(*entry, "=");
        if (strncmp(*entry, prefix, strlen(prefix)) == 0 &&
            !is_parameter(*entry + strlen(prefix), length - strlen(prefix))) {
            zs_text_t name = {0};
            zs_text_t text = {0};
            zs_text_add(&name, "%.*s", (int)(length - strlen(variable)), *entry + strlen(variable));
            zs_text_add(&text, "zshard: ignoring the unknown parameter ");
            zs_text_quote(&text, name.bytes);
            zs_text_add(&text, ". `ompi_info --param coll zshard --level 3` lists them.\n");
            zs_ompi_runtime.print(text.bytes);
        }
    }
}

/* By the text, since Open MPI 5.0's mpirun hands the files' values on in the environment. */
static bool is_from_file(const parameter_t *parameter)
{
    zs_text_t name = {0};
    bool found = false;

    zs_text_add(&name, "coll_zshard_%s", parameter->name);
    char **values = zs_values_in_files(name.bytes);
    for (char **value = values; value && *value; value++) {
        found |= strcmp(*value, parameter->text) == 0;
    }
    opal_argv_free(values);
    return found;
}

static bool read_parameter(const parameter_t *parameter, zs_parameters_t *into)
{
    const char *given = parameter->text ? parameter->text : "";
    bool is_path = parameter->read == read_trace;
    zs_text_t value = {0};
    zs_text_t text = {0};

    zs_value_tidy(&value, given, is_path);
    /* On the command line, a path's quotes and # are part of it. */
    bool is_literal = is_path && strpbrk(given, "#'\"") && !is_from_file(parameter);
    if (parameter->read(is_literal ? given : value.bytes, into)) {
        return true;
    }
    zs_text_add(&text, "zshard: rank %d: coll_zshard_%s is ", zs_world_rank(), parameter->name);
    zs_text_quote(&text, given);
    zs_text_add(&text, ". Set it to %s.\n", parameter->expected);
    zs_ompi_runtime.print(text.bytes);
    return false;
}

bool zs_parameters_read(zs_parameters_t *into)
{
    bool valid = true;

    if (zs_world_rank() == 0) {
        warn_of_unknown_names();
    }
    for (int i = 0; i < PARAMETER_COUNT; i++) {
        valid &= read_parameter(&parameters[i], into);
    }
    return valid;
}

bool zs_parameters_read_tuning(zs_tuning_t *tuning)
{
    zs_parameters_t now;
    bool valid = true;

    for (int i = 0; i < PARAMETER_COUNT; i++) {
        valid &= !is_tuning(&parameters[i]) || read_parameter(&parameters[i], &now);
    }
    *tuning = now.settings.tuning;
    return valid;
}
