/* Completes a program's requests in every way that MPI has, and checks what they brought. */
#include "program.h"

#include <stdlib.h>
#include <string.h>

static unsigned char *contents(const struct buffer *buffer, int count, uint64_t seed)
{
    size_t bytes = (size_t)count * (size_t)buffer->element_bytes;
    unsigned char *packed = allocate(bytes);

    elements_fill(NULL, seed, packed, bytes);
    return packed;
}

void contents_write(struct buffer *buffer, int count, uint64_t seed)
{
    unsigned char *packed = contents(buffer, count, seed);

    buffer_write(buffer, 0, count, packed);
    free(packed);
}

void contents_check(struct buffer *buffer, int count, uint64_t seed, const char *what)
{
    size_t bytes = (size_t)count * (size_t)buffer->element_bytes;
    unsigned char *expected = contents(buffer, count, seed);
    unsigned char *actual = allocate(bytes);

    buffer_read(buffer, 0, count, actual);
    CHECK_THAT(memcmp(actual, expected, bytes) == 0, "%s has the wrong bytes", what);
    CHECK_THAT(buffer_is_intact(buffer), "%s was written outside its elements", what);
    free(actual);
    free(expected);
}

/* The request is complete. The last entry takes its place. */
static void retire(struct program *program, int index)
{
    struct pending *pending = &program->pending[index];
    struct trial *trial = pending->collective.trial;

    if (trial == NULL) {
        contents_check(&pending->buffer, pending->count, pending->contents, "a message");
        MPI_Type_free(&pending->buffer.type);
        buffer_free(&pending->buffer);
    } else {
        trial->call.request = program->requests[index];
        trial_check(trial);
        if (trial->plan.form != PERSISTENT) {
            collective_free(&pending->collective);
        }
    }
    program->pending_count--;
    program->pending[index] = program->pending[program->pending_count];
    program->requests[index] = program->requests[program->pending_count];
}

static void wait_for(struct program *program, int index)
{
    CHECK(MPI_Wait(&program->requests[index], MPI_STATUS_IGNORE) == MPI_SUCCESS);
    retire(program, index);
}

void pending_complete(struct program *program, const struct trial *trial)
{
    for (int i = 0; i < program->pending_count; i++) {
        if (program->pending[i].collective.trial == trial) {
            wait_for(program, i);
            return;
        }
    }
}

void pending_complete_all(struct program *program)
{
    CHECK(MPI_Waitall(program->pending_count, program->requests, MPI_STATUSES_IGNORE) ==
          MPI_SUCCESS);
    while (program->pending_count > 0) {
        retire(program, 0);
    }
}

static void test_some(struct program *program)
{
    bool is_done[PENDING] = {false};
    int indices[PENDING];
    int count;

    MPI_Testsome(program->pending_count, program->requests, &count, indices, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++) {
        is_done[indices[i]] = true;
    }
    for (int i = program->pending_count - 1; i >= 0; i--) {
        if (is_done[i]) {
            retire(program, i);
        }
    }
}

void pending_complete_some(struct program *program)
{
    if (program->pending_count == 0) {
        return;
    }

    int index = draw_own(program, program->pending_count);

    switch (draw_own(program, 6)) {
    case 0:
        wait_for(program, index);
        break;
    case 1:
        for (int is_done = 0; !is_done; progress()) {
            MPI_Test(&program->requests[index], &is_done, MPI_STATUS_IGNORE);
        }
        retire(program, index);
        break;
    case 2:
        call_await_status(&(struct call){.request = program->requests[index]});
        wait_for(program, index);
        break;
    case 3:
        MPI_Waitany(program->pending_count, program->requests, &index, MPI_STATUS_IGNORE);
        retire(program, index);
        break;
    case 4:
        test_some(program);
        break;
    default:
        pending_complete_all(program);
        break;
    }
}

/* Before a step posts anything: a wait in the middle of one could need another rank's later post.
 */
void pending_make_room(struct program *program, int entries)
{
    while (program->pending_count + entries > PENDING) {
        wait_for(program, draw_own(program, program->pending_count));
    }
}

void pending_add(struct program *program, struct pending pending, MPI_Request request)
{
    program->pending[program->pending_count] = pending;
    program->requests[program->pending_count++] = request;
}
