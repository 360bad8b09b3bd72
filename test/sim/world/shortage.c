#include "test/sim/world/shortage.h"

#include <stdio.h>

#include "test/sim/world/internal.h"

static long successes_left, unfreed;
static int failures_left;
static const zs_sim_actor_t *victim;
static uint64_t exposed; /* a bit a rank */

void zs_sim_shortage_plan(long successes, int failures)
{
    successes_left = successes;
    failures_left = failures;
    victim = NULL;
    exposed = 0;
    unfreed = 0;
}

bool zs_sim_shortage_expose(bool is_exposed)
{
    uint64_t bit = zs_sim_self() ? UINT64_C(1) << zs_sim_self()->rank : 0;
    bool was_exposed = exposed & bit;

    exposed = is_exposed ? exposed | bit : exposed & ~bit;
    return was_exposed;
}

bool zs_sim_shortage_has_struck(void)
{
    return victim != NULL;
}

long zs_sim_shortage_unfreed(void)
{
    return unfreed;
}

static bool fails(void)
{
    const zs_sim_actor_t *self = zs_sim_self();

    if (!self || !(exposed >> self->rank & 1)) {
        return false;
    }
    if (!victim && successes_left-- == 0) {
        victim = self;
    }
    return victim == self && failures_left-- > 0;
}

static void *counted(void *memory)
{
    /* The count stands in for LeakSanitizer, which cannot tell which worlds may leak. */
    ZS_SIM_TELL_ASAN(memory ? __lsan_ignore_object(memory) : (void)0);
    unfreed += memory != NULL;
    return memory;
}

void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t bytes);
void *__real_aligned_alloc(size_t alignment, size_t bytes);
void *__real_reallocarray(void *old, size_t count, size_t bytes);
char *__real_strndup(const char *text, size_t most);
void __real_free(void *memory);
bool __real_zs_tl_segment_create(zs_tl_t *tl, size_t bytes, zs_tl_segment_t *segment,
                                 zs_tl_error_t *error);
void *__real_zs_sim_allocate(size_t bytes);
zs_tl_peer_t *__real_zs_tl_connect(zs_tl_t *tl, const zs_tl_address_t *address,
                                   zs_tl_error_t *error);

void *__wrap_malloc(size_t bytes)
{
    return fails() ? NULL : counted(__real_malloc(bytes));
}

void *__wrap_calloc(size_t count, size_t bytes)
{
    return fails() ? NULL : counted(__real_calloc(count, bytes));
}

void *__wrap_aligned_alloc(size_t alignment, size_t bytes)
{
    return fails() ? NULL : counted(__real_aligned_alloc(alignment, bytes));
}

void *__wrap_reallocarray(void *old, size_t count, size_t bytes)
{
    bool is_new = !old;
    void *memory = fails() ? NULL : __real_reallocarray(old, count, bytes);

    return is_new ? counted(memory) : memory;
}

char *__wrap_strndup(const char *text, size_t most)
{
    return fails() ? NULL : counted(__real_strndup(text, most));
}

void __wrap_free(void *memory)
{
    unfreed -= memory != NULL;
    __real_free(memory);
}

bool __wrap_zs_tl_segment_create(zs_tl_t *tl, size_t bytes, zs_tl_segment_t *segment,
                                 zs_tl_error_t *error)
{
    if (fails()) {
        (void)snprintf(error->text, sizeof error->text, "no memory for a segment");
        return false;
    }
    return __real_zs_tl_segment_create(tl, bytes, segment, error);
}

/* The world's own memory never runs short. */
void *__wrap_zs_sim_allocate(size_t bytes)
{
    bool was_exposed = zs_sim_shortage_expose(false);
    void *memory = __real_zs_sim_allocate(bytes);

    zs_sim_shortage_expose(was_exposed);
    return memory;
}

zs_tl_peer_t *__wrap_zs_tl_connect(zs_tl_t *tl, const zs_tl_address_t *address,
                                   zs_tl_error_t *error)
{
    bool was_exposed = zs_sim_shortage_expose(false);
    zs_tl_peer_t *peer = __real_zs_tl_connect(tl, address, error);

    zs_sim_shortage_expose(was_exposed);
    return peer;
}
