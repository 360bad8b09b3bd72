/* Who the job's processes are, from what each told Open MPI's runtime when it started. */
#include "component/ompi/wireup.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "ompi/proc/proc.h"
#include "ompi/runtime/params.h"

#include "engine/log/report.h"
#include "engine/net/neighbours.h"

#define IDENTITY_KEY "identity"
#define PRESENCE_KEY "presence"
#define ADDRESS_KEY "address"
#define INTERFACES_KEY "interfaces"
#define EMPTY_CALLS_KEY "empty_calls"
#define CENSUS_KEY "census"

typedef struct {
    int64_t pid;
    char host[ZS_NAME_BYTES];
} identity_t;

/* The job's ranks on this machine. */
static struct {
    int *ranks;
    int count;
} local;

/*
 * With Sessions, Open MPI can end and start again, in all processes alike. The runtime then still
 * answers with what was published before, so each start has keys of its own.
 */
static unsigned starts;

/* Of this start. */
static bool sees_empty_calls, has_swapped;

typedef struct {
    char text[48];
} full_key_t;

static full_key_t full_key(const char *key)
{
    full_key_t full;

    (void)snprintf(full.text, sizeof full.text, "coll.zshard.%s.%u", key, starts);
    return full;
}

/* Open MPI would unload the component in between, and the count with it. */
static void count_start(void)
{
    Dl_info self;

    if (starts++ == 0 && dladdr(&starts, &self)) {
        (void)dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    }
}

static void publish(const char *key, bool to_all_hosts, const void *value, size_t bytes)
{
    full_key_t full = full_key(key);
    int status;

    OPAL_MODEX_SEND_STRING(status, to_all_hosts ? ZS_TO_ALL_HOSTS : ZS_TO_THIS_HOST, full.text,
                           (void *)value, bytes);
    (void)status;
}

static void own_identity(identity_t *identity)
{
    *identity = (identity_t){.pid = getpid()};
    gethostname(identity->host, sizeof identity->host - 1);
}

void zs_directory_publish(const zs_presence_t *presence, bool sees)
{
    identity_t identity;

    count_start();
    own_identity(&identity);
    publish(IDENTITY_KEY, true, &identity, sizeof identity);
    publish(PRESENCE_KEY, false, presence, sizeof *presence);
    publish(EMPTY_CALLS_KEY, true, &sees, sizeof sees);
    sees_empty_calls = sees;
    has_swapped = false;
}

void zs_directory_publish_address(const void *address, size_t bytes)
{
    publish(ADDRESS_KEY, true, address, bytes);
    /* Until the directory is open, Open MPI has yet to do this itself. */
    if (local.ranks) {
        zs_commit_published();
    }
}

/* Launchers without PMIx may take what is published only once. */
bool zs_directory_takes_additions(void)
{
    return getenv("PMIX_RANK") != NULL;
}

/* Not by MPI_COMM_WORLD, which a program of sessions does not have. */
static opal_process_name_t name_of(int world_rank)
{
    return (opal_process_name_t){.jobid = OMPI_PROC_MY_NAME->jobid,
                                 .vpid = (opal_vpid_t)world_rank};
}

/* From malloc, or NULL. */
static void *fetch(int world_rank, const char *key, size_t *bytes)
{
    opal_process_name_t name = name_of(world_rank);
    full_key_t full = full_key(key);
    uint8_t *found = NULL;
    int status;

    OPAL_MODEX_RECV_STRING(status, full.text, &name, &found, bytes);
    (void)status;
    return found;
}

void *zs_directory_find_address(int world_rank)
{
    size_t bytes;

    return fetch(world_rank, ADDRESS_KEY, &bytes);
}

static bool look_up(int world_rank, const char *key, void *value, size_t bytes)
{
    size_t found_bytes = 0;
    void *found = fetch(world_rank, key, &found_bytes);
    bool is_found = found && found_bytes == bytes;

    if (is_found) {
        memcpy(value, found, bytes);
    }
    free(found);
    return is_found;
}

typedef struct {
    int first_to_see, first_to_drop; /* calls of zero elements: world ranks, or -1 */
} census_t;

static census_t take_census(void)
{
    census_t census = {-1, -1};

    for (int rank = zs_world_size() - 1; rank >= 0; rank--) {
        bool sees = sees_empty_calls;
        if (rank != zs_world_rank()) {
            look_up(rank, EMPTY_CALLS_KEY, &sees, sizeof sees);
        }
        *(sees ? &census.first_to_see : &census.first_to_drop) = rank;
    }
    return census;
}

/* On many hosts rank 0 has taken it for all, between the swap's fence and Open MPI's. */
static census_t find_census(void)
{
    census_t census;

    return has_swapped && look_up(0, CENSUS_KEY, &census, sizeof census) ? census : take_census();
}

bool zs_directory_swap_interfaces(const zs_interfaces_t *own)
{
    if (!zs_directory_takes_additions()) {
        return false;
    }
    /*
     * After this fence, a PMIx server may answer from what it has collected, which lacks all that
     * is published later. So Open MPI's own fence must collect too, and be waited for.
     */
    opal_pmix_base_async_modex = false;
    opal_pmix_collect_all_data = true;
    publish(INTERFACES_KEY, true, own, zs_interfaces_bytes(own));
    has_swapped = zs_collect_published();
    if (has_swapped && zs_world_rank() == 0) {
        census_t census = take_census();
        publish(CENSUS_KEY, true, &census, sizeof census);
    }
    return has_swapped;
}

bool zs_directory_find_interfaces(int world_rank, zs_interfaces_t *interfaces)
{
    size_t bytes = 0;
    zs_interfaces_t *found = fetch(world_rank, INTERFACES_KEY, &bytes);
    bool is_sound = found && bytes >= sizeof found->count && bytes <= sizeof *found &&
                    bytes == zs_interfaces_bytes(found);

    if (is_sound) {
        memcpy(interfaces, found, bytes);
    }
    free(found);
    return is_sound;
}

/* Open MPI makes an object for each local process at the start, and for the others when needed. */
static bool is_on_this_machine(const opal_proc_t *proc)
{
    return proc && OPAL_PROC_ON_LOCAL_NODE(proc->proc_flags);
}

static void list_local_ranks(void)
{
    local.ranks = calloc((size_t)zs_local_ranks(), sizeof *local.ranks);
    for (int rank = 0; local.ranks && local.count < zs_local_ranks() && rank < zs_world_size();
         rank++) {
        if (is_on_this_machine(ompi_proc_lookup(name_of(rank)))) {
            local.ranks[local.count++] = rank;
        }
    }
}

/* A rank that saw a call which another drops would be out of step with it. */
static void agree_on_empty_calls(void)
{
    if (!zs_parameters.settings.empty_calls) {
        return;
    }
    census_t census = find_census();
    if (census.first_to_drop < 0) {
        return;
    }
    if (census.first_to_see == zs_world_rank()) {
        zs_print_message("zshard: rank %d does not see calls of zero elements, so all ranks drop "
                         "them. Send the count before a batch that may be empty.\n",
                         census.first_to_drop);
    }
    zs_parameters.settings.empty_calls = false;
    zs_engine_drop_empty_calls(zs_process_engine);
}

/* The first communicator is the first moment at which all processes have told of themselves. */
bool zs_directory_open(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&lock);
    if (!local.ranks) {
        list_local_ranks();
        /* Only MPI_Finalize, with its barrier, keeps the others until this process has started. */
        if (local.ranks && !zs_neighbours_open(zs_process_engine,
                                               zs_starts_by_session() || ompi_async_mpi_finalize)) {
            zs_directory_close();
        }
        if (local.ranks) {
            agree_on_empty_calls();
        }
        if (local.ranks && zs_parameters.settings.trace) {
            zs_engine_prepare_trace(zs_process_engine);
        }
    }
    bool is_open = local.ranks != NULL;
    pthread_mutex_unlock(&lock);
    return is_open;
}

void zs_directory_close(void)
{
    free(local.ranks);
    local.ranks = NULL;
    local.count = 0;
}

static bool is_local(int world_rank)
{
    for (int i = 0; i < local.count; i++) {
        if (local.ranks[i] == world_rank) {
            return true;
        }
    }
    return false;
}

void zs_directory_find(int world_rank, zs_process_t *process)
{
    identity_t identity = {.host = "unknown"};

    *process = (zs_process_t){.world_rank = world_rank};
    if (world_rank == zs_world_rank()) {
        own_identity(&identity);
        process->presence = *zs_engine_presence(zs_process_engine);
    } else {
        look_up(world_rank, IDENTITY_KEY, &identity, sizeof identity);
        if (is_local(world_rank)) {
            look_up(world_rank, PRESENCE_KEY, &process->presence, sizeof process->presence);
        }
    }
    process->pid = identity.pid;
    memcpy(process->host, identity.host, sizeof process->host - 1);
}

bool zs_directory_local(int index, zs_process_t *process)
{
    if (index < local.count) {
        zs_directory_find(local.ranks[index], process);
    }
    return index < local.count;
}
