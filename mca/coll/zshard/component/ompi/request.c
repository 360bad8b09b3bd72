#include "component/ompi/request.h"

#include "component/ompi/recent.h"
#include "engine/run/detach.h"

enum { MOST_SPARE = 256, KEPT_PLANS = 4 };

/* Not an opal_free_list: its inline code needs the very compiler flags that built Open MPI. */
static struct {
    zs_lock_t lock;
    int count;
    zs_request_t *requests[MOST_SPARE];
} spare;

static void recycle(zs_request_t *request)
{
    zs_lock(&spare.lock);
    bool has_room = spare.count < MOST_SPARE;
    if (has_room) {
        spare.requests[spare.count++] = request;
    }
    zs_unlock(&spare.lock);
    if (!has_room) {
        OBJ_RELEASE(request);
    }
}

/* So that a follower's `leader` is not reused while a thread is detaching from it. */
static pthread_mutex_t leaders_lock = PTHREAD_MUTEX_INITIALIZER;

static void let_go(zs_request_t *request)
{
    if (request->holders == 1 || --request->holders == 0) {
        zs_arguments_release(&request->arguments);
        recycle(request);
    }
}

static void activate(ompi_request_t *handle)
{
    handle->req_type = OMPI_REQUEST_COLL;
    handle->req_complete = REQUEST_PENDING;
    handle->req_state = OMPI_REQUEST_ACTIVE;
}

static void post(zs_request_t *request)
{
    activate(&request->super.super);
    zs_call_post(&request->arguments.call);
}

static int start_requests(size_t count, ompi_request_t **handles)
{
    zs_follow_thread_level();
    for (size_t i = 0; i < count; i++) {
        if (!REQUEST_COMPLETE(handles[i])) {
            return MPI_ERR_REQUEST;
        }
        while (((zs_request_t *)handles[i])->holders > 1) {
            opal_progress();
        }
        post((zs_request_t *)handles[i]);
    }
    if (count > 1) {
        zs_call_end_burst(((zs_request_t *)handles[0])->arguments.call.team->engine);
    }
    return OMPI_SUCCESS;
}

static int free_request(ompi_request_t **handle)
{
    zs_request_t *request = (zs_request_t *)*handle;
    ompi_communicator_t *comm = (*handle)->req_mpi_object.comm;

    zs_follow_thread_level();
    /* MPI forbids freeing an active collective. */
    if (!REQUEST_COMPLETE(*handle)) {
        return MPI_ERR_REQUEST;
    }
    /*
     * Open MPI frees a failed request before it calls the communicator's handler. If ours is the
     * last reference, leave that to MPI_Finalize.
     */
    bool handler_needs_comm = (*handle)->req_status.MPI_ERROR != MPI_SUCCESS &&
                              ((opal_object_t *)comm)->obj_reference_count == 1;
    zs_call_forget(&request->arguments.call);
    OMPI_REQUEST_FINI(*handle);
    let_go(request);
    *handle = MPI_REQUEST_NULL;
    if (!handler_needs_comm) {
        OBJ_RELEASE(comm);
    }
    return OMPI_SUCCESS;
}

static int cancel_request(ompi_request_t *handle, int complete)
{
    (void)handle;
    (void)complete;
    return MPI_ERR_REQUEST;
}

static void construct(zs_request_t *request)
{
    request->super.super.req_start = start_requests;
    request->super.super.req_cancel = cancel_request;
    request->arguments.call.has_plan = false;
}

static OBJ_CLASS_INSTANCE(zs_request_t, ompi_coll_base_nbc_request_t, construct, NULL);

void zs_requests_open(void)
{
    zs_lock_init(&spare.lock);
}

void zs_requests_close(void)
{
    while (spare.count > 0) {
        zs_request_t *request = spare.requests[--spare.count];
        OBJ_RELEASE(request);
    }
    zs_lock_destroy(&spare.lock);
}

/* One with the key, or else one without a plan. NULL if a new one would save a plan. */
static zs_request_t *choose_spare(zs_key_t key)
{
    int oldest = spare.count > KEPT_PLANS ? spare.count - KEPT_PLANS : 0;
    int chosen = spare.count - 1;

    while (chosen >= oldest && !zs_recent_is(&spare.requests[chosen]->arguments, key)) {
        chosen--;
    }
    if (chosen < oldest) {
        for (chosen = spare.count - 1;
             chosen > oldest && spare.requests[chosen]->arguments.call.has_plan;) {
            chosen--;
        }
        if (chosen < 0 ||
            (spare.count < KEPT_PLANS && spare.requests[chosen]->arguments.call.has_plan)) {
            return NULL;
        }
    }
    zs_request_t *request = spare.requests[chosen];

    spare.requests[chosen] = spare.requests[--spare.count];
    return request;
}

zs_request_t *zs_request_take(void)
{
    return zs_request_take_for((zs_key_t){0});
}

zs_request_t *zs_request_take_for(zs_key_t key)
{
    zs_follow_thread_level();
    zs_lock(&spare.lock);
    zs_request_t *request = choose_spare(key);
    zs_unlock(&spare.lock);
    request = request ? request : OBJ_NEW(zs_request_t);
    if (!request) {
        zs_end_for_lack_of("a request");
    }
    request->before_completion = NULL;
    request->follower = NULL;
    request->is_detached = false;
    atomic_init(&request->leader, NULL);
    atomic_init(&request->holders, 1);
    return request;
}

static ompi_request_t *prepare(zs_request_t *request, zs_form_t form, ompi_communicator_t *comm,
                               const zs_module_t *module)
{
    ompi_request_t *handle = &request->super.super;
    zs_call_t *call = &request->arguments.call;

    OMPI_REQUEST_INIT(handle, form == ZS_PERSISTENT);
    /* The bindings may have left their own hooks and references in a request's last use. */
    request->super.cb.req_complete_cb = NULL;
    memset(&request->super.data, 0, sizeof request->super.data);
    handle->req_free = free_request;
    handle->req_type = OMPI_REQUEST_COLL;
    handle->req_status = ompi_status_empty;
    handle->req_mpi_object.comm = comm;
    OBJ_RETAIN(comm);

    call->team = module->team;
    call->form = form;
    call->task.type_tag = module->type_tag;
    zs_call_init(call);
    return handle;
}

ompi_request_t *zs_request_issue(zs_request_t *request, zs_form_t form, ompi_communicator_t *comm,
                                 const zs_module_t *module)
{
    ompi_request_t *handle = prepare(request, form, comm, module);

    if (form == ZS_NONBLOCKING) {
        post(request);
    }
    return handle;
}

ompi_request_t *zs_request_activate(zs_request_t *request, ompi_communicator_t *comm,
                                    const zs_module_t *module)
{
    ompi_request_t *handle = prepare(request, ZS_NONBLOCKING, comm, module);

    activate(handle);
    return handle;
}

__attribute__((noinline)) int zs_error_class(const zs_call_t *call, zs_status_t status)
{
    static const int classes[] = {
        [ZS_ERR_CALL] = MPI_ERR_OTHER,        [ZS_ERR_COUNT] = MPI_ERR_COUNT,
        [ZS_ERR_PAIR] = MPI_ERR_COUNT,        [ZS_ERR_ROOT] = MPI_ERR_ROOT,
        [ZS_ERR_TYPE] = MPI_ERR_TYPE,         [ZS_ERR_OP] = MPI_ERR_OP,
        [ZS_ERR_TRUNCATE] = MPI_ERR_TRUNCATE, [ZS_ERR_BUFFER] = MPI_ERR_BUFFER,
        [ZS_ERR_REFILL] = MPI_ERR_BUFFER,     [ZS_ERR_MEMORY] = MPI_ERR_NO_MEM,
        [ZS_ERR_DEVICE] = MPI_ERR_OTHER,      [ZS_ERR_NONFINITE] = MPI_ERR_OTHER,
        [ZS_ERR_UNREACHABLE] = MPI_ERR_OTHER};
    int failure = zs_comm_failure(zs_team_comm(call->team));

    if (failure != MPI_SUCCESS) {
        return failure;
    }
    return status == ZS_ERR_UNREACHABLE && zs_team_has_lost_rank(call->team) ? zs_lost_rank_error()
                                                                             : classes[status];
}

static void complete(zs_request_t *request, zs_status_t status)
{
    ompi_request_t *handle = &request->super.super;

    if (request->before_completion) {
        request->before_completion(request);
    }
    handle->req_status.MPI_ERROR = zs_mpi_error(&request->arguments.call, status);
    if (status != ZS_OK) {
        handle->req_type = ZS_FAILED_REQUEST_TYPE;
    }
    /* The output comes before the flag, on weakly ordered CPUs too. */
    opal_atomic_wmb();
    ompi_request_complete(handle, true);
}

/* A detached request's communicator may be gone. The engine has said what failed. */
static void end(zs_request_t *request, zs_status_t status)
{
    if (!request->is_detached) {
        complete(request, status);
        return;
    }
    request->is_detached = false;
    let_go(request);
}

static void end_followers(zs_request_t *first)
{
    pthread_mutex_lock(&leaders_lock);
    for (zs_request_t *follower = first->follower; follower; follower = follower->follower) {
        follower->leader = NULL;
    }
    pthread_mutex_unlock(&leaders_lock);
    /* The program may free each as soon as it is complete. */
    for (zs_request_t *follower = first->follower, *next; follower; follower = next) {
        next = follower->follower;
        end(follower, first->arguments.call.status);
    }
}

void zs_request_complete(zs_call_t *call)
{
    zs_request_t *request = ZS_CONTAINER(call, zs_request_t, arguments.call);

    if (request->follower) {
        end_followers(request);
    }
    end(request, call->status);
}

bool zs_request_detach(ompi_request_t *handle, void *stream)
{
    zs_request_t *request = (zs_request_t *)handle;

    if (handle->req_start != start_requests) {
        return false;
    }
    pthread_mutex_lock(&leaders_lock);
    zs_request_t *leader = request->leader;
    zs_call_t *call = &(leader ? leader : request)->arguments.call;
    bool detaches = zs_detach_begin(call, stream);
    pthread_mutex_unlock(&leaders_lock);
    if (detaches) {
        ompi_errhandler_t *handler = handle->req_mpi_object.comm->error_handler;

        request->is_detached = true;
        request->holders++;
        complete(request, ZS_OK);
        zs_detach_end(call, handler != MPI_ERRORS_RETURN && ompi_errhandler_is_intrinsic(handler));
    }
    return detaches;
}

bool zs_request_is_pending(const zs_call_t *call)
{
    const zs_request_t *request = ZS_CONTAINER(call, zs_request_t, arguments.call);

    return request->super.super.req_state == OMPI_REQUEST_ACTIVE;
}
