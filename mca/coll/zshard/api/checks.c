#include "api/checks.h"

#include <stdarg.h>
#include <stdio.h>

/* More than any address space, and small enough that no sum or product here overflows. */
static const double MOST_BYTES = 0x1p60;

bool zs_enter(zs_entry_t *entry, const char *function)
{
    *entry = (zs_entry_t){.bridge = zs_connect(), .function = function, .comm = MPI_COMM_NULL};
    if (!entry->bridge) {
        entry->error = zs_refuse();
    }
    return entry->bridge != NULL;
}

bool zs_enter_on(zs_entry_t *entry, const char *function, MPI_Comm comm)
{
    if (!zs_enter(entry, function) ||
        !zs_require(entry, comm && comm != MPI_COMM_NULL, MPI_ERR_COMM,
                    "the communicator is MPI_COMM_NULL.")) {
        return false;
    }
    entry->comm = comm;
    return zs_require(entry, entry->bridge->serves(comm), MPI_ERR_COMM,
                      "zshard does not serve this communicator. It serves intracommunicators "
                      "within one job; MPIX_Zshard_serves tells which.");
}

int zs_leave(const zs_entry_t *entry)
{
    if (entry->error != MPI_SUCCESS && entry->comm != MPI_COMM_NULL) {
        PMPI_Comm_call_errhandler(entry->comm, entry->error);
    }
    return entry->error;
}

bool zs_require(zs_entry_t *entry, bool holds, int error, const char *format, ...)
{
    if (entry->error == MPI_SUCCESS && !holds) {
        char reason[256];
        char text[384];
        va_list arguments;
        va_start(arguments, format);
        (void)vsnprintf(reason, sizeof reason, format, arguments);
        va_end(arguments);
        (void)snprintf(text, sizeof text, "zshard: %s: %s\n", entry->function, reason);
        entry->bridge->complain(entry->comm, text);
        entry->error = error;
    }
    return holds && entry->error == MPI_SUCCESS;
}

bool zs_require_pointer(zs_entry_t *entry, const void *pointer, const char *name)
{
    return zs_require(entry, pointer != NULL, MPI_ERR_ARG, "%s is NULL.", name);
}

bool zs_require_type(zs_entry_t *entry, MPI_Datatype type, bool dense)
{
    return zs_require(entry,
                      type && type != MPI_DATATYPE_NULL && entry->bridge->takes_type(type, false),
                      MPI_ERR_TYPE, "the datatype is null, or not committed.") &&
           zs_require(entry, entry->bridge->takes_type(type, dense), MPI_ERR_TYPE,
                      "the datatype has gaps. Pack the tensors, or use a plain MPI call for each.");
}

bool zs_require_op(zs_entry_t *entry, MPI_Datatype type, MPI_Op op)
{
    return zs_require(entry, op && op != MPI_OP_NULL && entry->bridge->can_reduce(type, op),
                      MPI_ERR_OP,
                      "the operation is not defined for the datatype. The half types take "
                      "MPIX_ZSHARD_SUM and its like.");
}

static int ranks_of(const zs_entry_t *entry)
{
    int ranks = 1;

    PMPI_Comm_size(entry->comm, &ranks);
    return ranks;
}

bool zs_require_root(zs_entry_t *entry, int root)
{
    int ranks = ranks_of(entry);

    return zs_require(entry, root >= 0 && root < ranks, MPI_ERR_ROOT,
                      "the root is %d, but the ranks are 0 to %d.", root, ranks - 1);
}

static bool require_room(zs_entry_t *entry, double elements, MPI_Datatype type)
{
    MPI_Count size = 0;

    PMPI_Type_size_x(type, &size);
    return zs_require(entry, elements * (double)size * ranks_of(entry) < MOST_BYTES, MPI_ERR_COUNT,
                      "%.0f elements are more than memory can hold.", elements);
}

bool zs_require_count(zs_entry_t *entry, MPI_Count count, MPI_Datatype type)
{
    return zs_require(entry, count >= 0, MPI_ERR_COUNT, "the count is %lld.", (long long)count) &&
           require_room(entry, (double)count, type);
}

static bool is_buffer(const void *address, MPI_Count count)
{
    return count == 0 || (address && address != MPI_IN_PLACE);
}

bool zs_require_tensor(zs_entry_t *entry, const void *tensor, MPI_Count count, MPI_Datatype type)
{
    return zs_require_count(entry, count, type) &&
           zs_require(entry, is_buffer(tensor, count), MPI_ERR_BUFFER,
                      "the tensor has elements, but no address.");
}

bool zs_require_tensors(zs_entry_t *entry, const zs_tensors_t *tensors)
{
    double elements = 0;

    if (!zs_require_type(entry, tensors->type, true) ||
        !zs_require(entry, tensors->count >= 0, MPI_ERR_COUNT, "the list has %d tensors.",
                    tensors->count)) {
        return false;
    }
    if (tensors->count > 0 && (!tensors->receives || !tensors->counts)) {
        return zs_require(entry, false, MPI_ERR_ARG, "the array of buffers or of counts is NULL.");
    }
    for (int i = 0; i < tensors->count; i++) {
        MPI_Count count = tensors->counts[i];
        if (count < 0) {
            return zs_require(entry, false, MPI_ERR_COUNT, "the count of tensor %d is %lld.", i,
                              (long long)count);
        }
        if (!is_buffer(tensors->receives[i], count) ||
            (count > 0 && tensors->sends && !tensors->sends[i])) {
            return zs_require(entry, false, MPI_ERR_BUFFER,
                              "tensor %d has elements, but no address.", i);
        }
        elements += (double)count;
    }
    return require_room(entry, elements, tensors->type);
}
