/* component/ is Open MPI's side: selection, parameters, module, requests, datatypes, versions. */
#ifndef ZS_COMPONENT_COMPONENT_H
#define ZS_COMPONENT_COMPONENT_H

#include "component/versions.h"

#include "engine/engine.h"
#include "engine/lock.h"
#include <limits.h>

typedef struct {
    int priority;
    bool report, cuda, progress_thread;
    char trace[PATH_MAX]; /* empty for none */
    zs_settings_t settings;
} zs_parameters_t;

typedef struct {
    mca_coll_base_module_t super;
    zs_team_t *team;
    /* The next modules', for the calls that Open MPI posts from progress: see collectives.c. */
    mca_coll_base_module_iallreduce_fn_t lower_iallreduce;
    mca_coll_base_module_allreduce_init_fn_t lower_allreduce_init; /* of the same, or NULL */
    mca_coll_base_module_ibcast_fn_t lower_ibcast;
    mca_coll_base_module_t *iallreduce_module, *ibcast_module;
    bool within_intercomm; /* the communicator is one's hidden local group */
    uint8_t type_tag;
} zs_module_t;

OMPI_DECLSPEC extern mca_coll_base_component_t mca_coll_zshard_component;

/* component.c. The engine is NULL unless zshard was asked for. */
extern zs_parameters_t zs_parameters;
extern zs_engine_t *zs_process_engine;

/* For each new communicator. False without memory. */
bool zs_component_prepare(void);
/* For each communicator that ends. */
void zs_component_notice_end(void);

/* A session can ask for threads at any time, so each way into zshard begins with this. */
static inline void zs_follow_thread_level(void)
{
    if (ZS_HAS_SESSIONS && opal_using_threads() && !zs_has_threads()) {
        zs_allow_threads();
    }
}

/* fit.c. If not, and `explains`, it says why. Only zs_is_asked_for() is then safe to call. */
bool zs_open_mpi_fits(bool explains);

/* parameters.c */
int zs_parameters_register(void);
/* False, after a message for each bad value. */
bool zs_parameters_read(zs_parameters_t *parameters);
/* The same for those that MPI_T may have changed since. */
bool zs_parameters_read_tuning(zs_tuning_t *tuning);

/* counters.c */
int zs_counters_register(void);

/* selection.c */
bool zs_is_asked_for(void);
/* If zshard was named alone, opens the components that serve the other collectives. */
int zs_open_siblings(void);

/* module.c */
mca_coll_base_module_t *zs_module_query(ompi_communicator_t *comm, int *priority);

/* NULL if zshard has declined the communicator. */
zs_module_t *zs_module_of(const ompi_communicator_t *comm);
/* Whether a module of higher priority has taken the collectives for itself. */
bool zs_module_is_outranked(const zs_module_t *module, const ompi_communicator_t *comm);

/* directory.c */
typedef struct {
    int first_to_see, first_to_drop; /* world ranks, or -1 */
} zs_empty_calls_census_t;

/* `sees` is whether this process sees calls of zero elements. */
void zs_directory_publish(const zs_presence_t *presence, bool sees);
/* The same in all processes, once all have told of themselves. */
zs_empty_calls_census_t zs_directory_census(void);
/* Once all processes have told of themselves, and before any is looked up. False without memory. */
bool zs_directory_open(void);
void zs_directory_close(void);
void zs_directory_find(int world_rank, zs_process_t *process);
bool zs_directory_local(int index, zs_process_t *process);
bool zs_directory_is_local(ompi_group_t *group, int rank);
/* All processes call this as they start. False under a launcher without PMIx. */
bool zs_directory_swap_interfaces(const zs_interfaces_t *own);
bool zs_directory_find_interfaces(int world_rank, zs_interfaces_t *interfaces);
void zs_directory_publish_address(const void *address, size_t bytes);
void *zs_directory_find_address(int world_rank);

/* component.c. For a rank that could not even tell the others that it has failed. */
_Noreturn void zs_end_for_lack_of(const char *what);

/* exchange.c */
void *zs_exchange_start(void *comm, const zs_exchange_t *what);
zs_exchange_state_t zs_exchange_test(void *pending);
bool zs_exchange_awaits(void *pending, int index);

/* collectives.c */
void zs_collectives_install(mca_coll_base_module_t *module);

/* runtime.c */
extern const zs_runtime_t zs_ompi_runtime;
/* Prints a message to stderr. It calls nothing of Open MPI's. */
__attribute__((format(printf, 1, 2))) void zs_print_message(const char *format, ...);

#endif
