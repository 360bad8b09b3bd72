/* component/ompi/ is what Open MPI calls. This runs a described call, at once or as a request. */
#ifndef ZS_COMPONENT_OMPI_REQUEST_H
#define ZS_COMPONENT_OMPI_REQUEST_H

#include "component/args/arguments.h"
#include "component/ompi/module.h"

#include "ompi/mca/coll/base/coll_base_util.h"

typedef struct zs_request {
    ompi_coll_base_nbc_request_t super; /* of this type, because the bindings write into it */
    zs_arguments_t arguments;
    /* If set, this runs as the request completes, before the program can know of that. */
    void (*before_completion)(struct zs_request *request);
    /* The requests of a reducer's bucket all complete with the first one's call. */
    struct zs_request *follower;       /* the next */
    struct zs_request *_Atomic leader; /* that first one, for the others, while its call lasts */
    /* A request that has been left to a stream is complete, but the engine still holds it. */
    atomic_int holders;
    bool is_detached;
    struct {
        MPI_Count *to;
        size_t element_bytes;
    } root_count;
    struct {
        int values[2];
        const int *staged; /* the input, once its stream has reached it; NULL when `lower` runs */
        bool is_max;
        ompi_request_t *lower;
        zs_list_t link;
    } flag; /* see flag.h */
} zs_request_t;

int zs_error_class(const zs_call_t *call, zs_status_t status);

static inline int zs_mpi_error(const zs_call_t *call, zs_status_t status)
{
    return status == ZS_OK ? MPI_SUCCESS : zs_error_class(call, status);
}

/* Runs a described call as a blocking one, and releases it. */
static inline int zs_arguments_run(zs_arguments_t *arguments, const zs_module_t *module)
{
    arguments->call.team = module->team;
    arguments->call.form = ZS_BLOCKING;
    arguments->call.task.type_tag = module->type_tag;
    zs_status_t status = zs_call_run(&arguments->call);
    zs_arguments_release(arguments);
    return zs_mpi_error(&arguments->call, status);
}

void zs_requests_open(void);
void zs_requests_close(void);

/* Without memory it ends the job: a rank that skipped a call would be out of step. */
zs_request_t *zs_request_take(void);
/* The same, but one that is described for the key if there is one: see recent.h. */
zs_request_t *zs_request_take_for(zs_key_t key);
/* Its arguments are described. A nonblocking one is posted, and a persistent one made ready. */
ompi_request_t *zs_request_issue(zs_request_t *request, zs_form_t form, ompi_communicator_t *comm,
                                 const zs_module_t *module);

/* The same for one that is active at once, and that the caller runs and completes itself. */
ompi_request_t *zs_request_activate(zs_request_t *request, ompi_communicator_t *comm,
                                    const zs_module_t *module);

/* Completes the request, which may be of any kind, if a stream can wait for it instead. */
bool zs_request_detach(ompi_request_t *handle, void *stream);

/* For the engine. */
void zs_request_complete(zs_call_t *call);
bool zs_request_is_pending(const zs_call_t *call);

#endif
