/*
 * Each parameter is declared once, here. They are registered as strings, because Open MPI reads a
 * number it does not understand as zero, without a word.
 */
#include "component/ompi/parameters.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "component/base/quantities.h"
#include "component/ompi/parameter_files.h"
#include "engine/log/journal_format.h"
#include "opal/util/argv.h"

#define BYTES "a number of bytes, which K, M or G may follow"
#define AT(member) offsetof(zs_parameters_t, member)

typedef enum {
    SWITCH,
    PRIORITY,
    SECONDS,
    SECONDS_OR_NEVER,
    TIME,
    BANDWIDTH,
    SHORT_BCAST,
    NONFINITE,
    ISA,
    PATH,
    SIZE,
    SIZE_OR_AUTO
} syntax_t;

/* The values that a parameter takes. */
typedef struct {
    syntax_t syntax;
    const char *expected;
    size_t least, most;     /* of a size */
    double lowest, highest; /* of a time or a bandwidth */
} kind_t;

typedef struct {
    const char *name, *initial;
    const kind_t *kind;
    size_t offset; /* of a member of the type that read_value() stores for the kind */
    mca_base_var_info_lvl_t level;
    const char *help;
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

static bool read_bytes(const char *text, const kind_t *kind, size_t *bytes)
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
        value > kind->most >> shift || value << shift < kind->least) {
        return false;
    }
    *bytes = value << shift;
    return true;
}

static bool is_within(const double *value, const kind_t *kind)
{
    return *value >= kind->lowest && *value <= kind->highest;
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

static bool read_priority(const char *text, int *priority)
{
    const char *rest;
    size_t value;
    bool valid = read_digits(text, &rest, &value) && *rest == '\0' && value <= 100;

    *priority = (int)value;
    return valid;
}

static bool read_switch(const char *text, bool *is_on)
{
    int index = read_choice(text, (const char *const[]){"0", "1", "false", "true", "no", "yes",
                                                        "off", "on", "disabled", "enabled", NULL});

    *is_on = index % 2 == 1;
    return index >= 0;
}

static bool read_short_bcast(const char *text, zs_short_bcast_t *policy)
{
    int index = read_choice(text, (const char *const[]){[ZS_SHORT_BCAST_PAD] = "pad",
                                                        [ZS_SHORT_BCAST_KEEP] = "keep",
                                                        [ZS_SHORT_BCAST_ERROR] = "error",
                                                        NULL});

    *policy = (zs_short_bcast_t)index;
    return index >= 0;
}

static bool read_nonfinite(const char *text, zs_nonfinite_t *policy)
{
    int index = read_choice(text, (const char *const[]){[ZS_NONFINITE_WARN] = "warn",
                                                        [ZS_NONFINITE_ERROR] = "error",
                                                        [ZS_NONFINITE_IGNORE] = "ignore",
                                                        NULL});

    *policy = (zs_nonfinite_t)index;
    return index >= 0;
}

/* Made absolute now, since the program may change its folder. Leaves room for a host's name. */
static bool read_path(const char *text, char path[static PATH_MAX])
{
    char folder[PATH_MAX] = "";
    size_t room = PATH_MAX - (size_t)2 * ZS_NAME_BYTES;
    bool is_relative = text[0] != '\0' && text[0] != '/' && getcwd(folder, sizeof folder);

    return (size_t)snprintf(path, room, "%s%s%s", folder, is_relative ? "/" : "", text) < room;
}

static bool read_isa(const char *text, const zs_memory_t **memory)
{
    static const char *const names[] = {"auto", "avx512", "avx2", "neon", "portable", NULL};
    int index = read_choice(text, names);

    *memory = index >= 0 ? zs_host_memory(names[index]) : NULL;
    return *memory != NULL;
}

static bool read_value(const char *text, const kind_t *kind, void *into)
{
    switch (kind->syntax) {
    case SWITCH:
        return read_switch(text, into);
    case PRIORITY:
        return read_priority(text, into);
    case SECONDS:
        return zs_read_number(text, into);
    case SECONDS_OR_NEVER:
        *(double *)into = INFINITY;
        return strcasecmp(text, "never") == 0 || zs_read_number(text, into);
    case TIME:
        return zs_read_time(text, into) && is_within(into, kind);
    case BANDWIDTH:
        return zs_read_bandwidth(text, into) && is_within(into, kind);
    case SHORT_BCAST:
        return read_short_bcast(text, into);
    case NONFINITE:
        return read_nonfinite(text, into);
    case ISA:
        return read_isa(text, into);
    case PATH:
        return read_path(text, into);
    case SIZE:
        return read_bytes(text, kind, into);
    case SIZE_OR_AUTO:
        *(size_t *)into = ZS_AUTO;
        return strcasecmp(text, "auto") == 0 || read_bytes(text, kind, into);
    }
    return false;
}

static const kind_t on_or_off = {SWITCH, .expected = "0 or 1"};
static const kind_t priority = {PRIORITY, .expected = "a whole number from 0 to 100"};
static const kind_t duration = {SECONDS, .expected = "a number of seconds"};
static const kind_t duration_or_never = {SECONDS_OR_NEVER,
                                         .expected = "never or a number of seconds"};
static const kind_t net_time = {
    TIME, "a time from 1ns to 10s with its unit (ns, us, ms or s), such as 2.5us", .lowest = 1e-9,
    .highest = 10};
static const kind_t net_bandwidth = {
    BANDWIDTH, "a bandwidth from 1kbit/s to 1000Tbit/s with its unit, such as 400Gbit/s or 50GB/s",
    .lowest = 1e3 / 8, .highest = 1e15 / 8};
static const kind_t short_bcast = {SHORT_BCAST, .expected = "pad, keep or error"};
static const kind_t nonfinite = {NONFINITE, .expected = "warn, error or ignore"};
static const kind_t isa = {
    ISA, .expected = "auto, portable, or one of avx512, avx2 and neon that this CPU has"};
static const kind_t file = {PATH, .expected = "a shorter path"};
static const kind_t any_size = {SIZE, BYTES, .least = 0, .most = SIZE_MAX};
static const kind_t rank_count = {SIZE, "a number of ranks from 1 to 65536", .least = 1,
                                  .most = 1 << 16};
static const kind_t staging = {SIZE, "a number of bytes from 0 to 1G", .least = 0, .most = 1 << 30};
static const kind_t device_chunk = {SIZE_OR_AUTO, "auto or a number of bytes from 4K to 1G",
                                    .least = 4 << 10, .most = 1 << 30};
static const kind_t block_count = {SIZE_OR_AUTO, "auto or a number of blocks from 1 to 65536",
                                   .least = 1, .most = 1 << 16};
static const kind_t size_or_auto = {SIZE_OR_AUTO, "auto or " BYTES, .least = 0,
                                    .most = ZS_AUTO - 1};
static const kind_t chunk = {SIZE_OR_AUTO, "auto or a number of bytes from 4K to 1M",
                             .least = 4 << 10, .most = 1 << 20};

static const parameter_t parameters[] = {
    {"priority", "95", &priority, AT(priority), OPAL_INFO_LVL_3,
     "Priority among the coll components, from 0 to 100, the same on all ranks. zshard runs only "
     "if the parameter coll names it"},
    {"report", "0", &on_or_off, AT(report), OPAL_INFO_LVL_2,
     "If 1, rank 0 prints at MPI_Finalize what zshard served and repaired"},
    {"short_bcast", "pad", &short_bcast, AT(settings.short_bcast), OPAL_INFO_LVL_2,
     "When a broadcast's root sends less than a receiver expects: pad (the rest becomes -1 if it "
     "is signed integers, and is kept otherwise), keep, or error"},
    {"nonfinite", "warn", &nonfinite, AT(settings.nonfinite), OPAL_INFO_LVL_2,
     "When a reduction's result is a NaN or an infinity: warn (name the rank whose input was, the "
     "first time), error (name it, and fail the call on all ranks), or ignore"},
    {"empty_calls", "1", &on_or_off, AT(settings.empty_calls), OPAL_INFO_LVL_3,
     "If 1, calls of zero elements are matched like any other. If 0, Open MPI drops them. A 0 on "
     "any rank applies to all"},
    {"warn_after", "60", &duration, AT(settings.warn_after), OPAL_INFO_LVL_2,
     "Seconds after which a stalled call is reported, with the ranks that it waits for. It keeps "
     "waiting. 0 is never"},
    {"timeout", "0", &duration, AT(settings.timeout), OPAL_INFO_LVL_2,
     "Seconds after which a stalled call is reported and ends the job. 0 is never"},
    {"trace", "", &file, AT(trace), OPAL_INFO_LVL_2,
     "A file for the ranks' last calls, which Perfetto opens. Written in MPI_Finalize or at a "
     "timeout, and, with .stall added, when a stall is reported"},
    {"journals", ZS_JOURNAL_DEFAULT_FOLDER, &file, AT(journals), OPAL_INFO_LVL_2,
     "A folder on a local disk, where each rank keeps its last calls for zshard-top. Only a crash "
     "leaves them there. Empty is none"},
    {"progress_thread", "0", &on_or_off, AT(progress_thread), OPAL_INFO_LVL_2,
     "If 1, a thread advances nonblocking calls while the program is outside MPI. It sleeps while "
     "none is pending"},
    {"bucket_limit", "auto", &size_or_auto, AT(settings.bucket_limit), OPAL_INFO_LVL_2,
     "Most bytes a process holds in buckets, the copies that free a pending call's send buffer. "
     "auto is a quarter of the process's share of the host's memory"},
    {"bucket_idle", "30", &duration, AT(settings.bucket_idle), OPAL_INFO_LVL_3,
     "Seconds after which unused bucket memory is returned to the system"},
    {"isa", "auto", &isa, AT(settings.host_memory), OPAL_INFO_LVL_3,
     "Instruction set of the reductions and copies: auto, avx512, avx2, neon or portable. All give "
     "the same bits"},
    {"chunk_size", "auto", &chunk, AT(settings.tuning.chunk_size), OPAL_INFO_LVL_3,
     "Most bytes that a pipeline moves in one step, from 4K to 1M. auto follows the L2 cache"},
    {"stream_threshold", "auto", &size_or_auto, AT(settings.tuning.stream_threshold),
     OPAL_INFO_LVL_3,
     "Buckets and tensors of at least this many bytes take non-temporal stores. auto is 3/4 of a "
     "rank's share of the last-level cache, and on a recent Xeon at most twice the L2"},
    {"eager_size", "auto", &chunk, AT(settings.tuning.eager_size), OPAL_INFO_LVL_3,
     "Most bytes of input that a call on one host passes on in one piece, where a larger one takes "
     "a pipeline. From 4K to 1M. auto follows the L2 cache"},
    {"allreduce_switch", "8K", &any_size, AT(settings.tuning.allreduce_switch), OPAL_INFO_LVL_3,
     "Extra bytes that a rank will read from other ranks to finish an allreduce in one step rather "
     "than two"},
    {"net_latency", ZS_DEFAULT_LATENCY_TEXT, &net_time, AT(settings.tuning.network.latency),
     OPAL_INFO_LVL_3,
     "Time from a send to its arrival on another host, in ns, us, ms or s. The three net "
     "parameters choose the algorithms across hosts, and so can change the last bits of a sum"},
    {"net_overhead", ZS_DEFAULT_OVERHEAD_TEXT, &net_time, AT(settings.tuning.network.overhead),
     OPAL_INFO_LVL_3,
     "Time that each message to another host takes of its sender, in ns, us, ms or s"},
    {"net_bandwidth", ZS_DEFAULT_BANDWIDTH_TEXT, &net_bandwidth,
     AT(settings.tuning.network.bandwidth), OPAL_INFO_LVL_3,
     "What a host can send to the others, with all its interfaces, such as 400Gbit/s or 50GB/s"},
    {"swap", "1", &on_or_off, AT(settings.swaps), OPAL_INFO_LVL_3,
     "If 1, two ranks pass their pipeline's chunks back and forth. If 0, each writes only its own, "
     "as more ranks do"},
    {"single_copy_size", "512K", &any_size, AT(settings.single_copy_size), OPAL_INFO_LVL_3,
     "On a host, a block of an all-to-all, gather or scatter that has at least this many bytes may "
     "be "
     "copied straight between two processes, if the kernel allows. 0 is never"},
    {"staging_size", "16M", &staging, AT(settings.staging_size), OPAL_INFO_LVL_3,
     "Bytes of shared memory that a process sets aside for pipelines. Without it, calls go more "
     "slowly through their communicator's reserve"},
    {"group_size", "64", &rank_count, AT(settings.group_size), OPAL_INFO_LVL_3,
     "Most ranks of a machine that work as one host. More are cut into groups, by NUMA node, "
     "cache or rank, which exchange messages. The same on all ranks"},
    {"cuda", "1", &on_or_off, AT(cuda), OPAL_INFO_LVL_3,
     "If 0, CUDA's driver is not loaded, and every buffer is taken for host memory"},
    {"cuda_ipc", "1", &on_or_off, AT(settings.cuda_ipc), OPAL_INFO_LVL_3,
     "If 0, ranks do not map each other's device memory, and data passes through pinned host "
     "memory"},
    {"cuda_ucx", "1", &on_or_off, AT(settings.cuda_ucx), OPAL_INFO_LVL_3,
     "If 0, device memory is never handed to UCX, and crosses hosts through pinned host memory"},
    {"cuda_idle", "never", &duration_or_never, AT(settings.cuda_idle), OPAL_INFO_LVL_3,
     "Seconds after which unused device and pinned memory is freed. The MPI call that does so "
     "waits for all kernels on the device"},
    {"cuda_chunk", "auto", &device_chunk, AT(settings.cuda_chunk), OPAL_INFO_LVL_3,
     "Most bytes that a pipeline between a host's devices moves in one step. A call takes four "
     "such chunks of device memory. auto is about a thousandth of the device's memory"},
    {"cuda_blocks", "auto", &block_count, AT(settings.cuda_blocks), OPAL_INFO_LVL_3,
     "Most thread blocks of one of zshard's kernels. auto is one for a quarter of the GPU's "
     "multiprocessors, so that the program's kernels run beside them"},
    {"nccl", "1", &on_or_off, AT(settings.nccl), OPAL_INFO_LVL_3,
     "If 0, NCCL moves no data, even of calls on a named stream whose ranks have a GPU each"},
    {"nccl_sums", "0", &on_or_off, AT(settings.nccl_sums), OPAL_INFO_LVL_3,
     "If 1, NCCL also moves floating-point reductions across hosts. Their last bits then differ "
     "from those of the same call on zshard's own path"},
};

enum { PARAMETER_COUNT = sizeof parameters / sizeof *parameters };

static char *texts[PARAMETER_COUNT]; /* Open MPI's */

/* MPI_T may change these for later communicators, which is how zshard-bench --tune tries them. */
static bool is_tuning(const parameter_t *parameter)
{
    return parameter->offset >= AT(settings.tuning) &&
           parameter->offset < AT(settings.tuning) + sizeof(zs_tuning_t);
}

int zs_parameters_register(const mca_base_component_t *component)
{
    for (int i = 0; i < PARAMETER_COUNT; i++) {
        const parameter_t *parameter = &parameters[i];
        texts[i] = (char *)parameter->initial;
        int index = mca_base_component_var_register(
            component, parameter->name, parameter->help, MCA_BASE_VAR_TYPE_STRING, NULL, 0,
            is_tuning(parameter) ? MCA_BASE_VAR_FLAG_SETTABLE : 0, parameter->level,
            is_tuning(parameter) ? MCA_BASE_VAR_SCOPE_LOCAL : MCA_BASE_VAR_SCOPE_READONLY,
            &texts[i]);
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
            zs_print(text.bytes);
        }
    }
}

/* By the text, since Open MPI 5.0's mpirun hands the files' values on in the environment. */
static bool is_from_file(const parameter_t *parameter, const char *given)
{
    zs_text_t name = {0};
    bool found = false;

    zs_text_add(&name, "coll_zshard_%s", parameter->name);
    char **values = zs_values_in_files(name.bytes);
    for (char **value = values; value && *value; value++) {
        found |= strcmp(*value, given) == 0;
    }
    opal_argv_free(values);
    return found;
}

static bool read_parameter(int index, zs_parameters_t *into)
{
    const parameter_t *parameter = &parameters[index];
    const char *given = texts[index] ? texts[index] : "";
    bool is_path = parameter->kind->syntax == PATH;
    zs_text_t value = {0};
    zs_text_t text = {0};

    zs_value_tidy(&value, given, is_path);
    /* On the command line, a path's quotes and # are part of it. */
    bool is_literal = is_path && strpbrk(given, "#'\"") && !is_from_file(parameter, given);
    if (read_value(is_literal ? given : value.bytes, parameter->kind,
                   (char *)into + parameter->offset)) {
        return true;
    }
    zs_text_add(&text, "zshard: rank %d: coll_zshard_%s is ", zs_world_rank(), parameter->name);
    zs_text_quote(&text, given);
    zs_text_add(&text, ". Set it to %s.\n", parameter->kind->expected);
    zs_print(text.bytes);
    return false;
}

bool zs_parameters_read(zs_parameters_t *into)
{
    bool valid = true;

    if (zs_world_rank() == 0) {
        warn_of_unknown_names();
    }
    for (int i = 0; i < PARAMETER_COUNT; i++) {
        valid &= read_parameter(i, into);
    }
    return valid;
}

bool zs_parameters_read_tuning(zs_tuning_t *tuning)
{
    zs_parameters_t now;
    bool valid = true;

    for (int i = 0; i < PARAMETER_COUNT; i++) {
        valid &= !is_tuning(&parameters[i]) || read_parameter(i, &now);
    }
    *tuning = now.settings.tuning;
    return valid;
}
