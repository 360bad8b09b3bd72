/* All memory that a collective touches comes from here, so that any case can run on a device. */
#ifndef TEST_MEMORY_H
#define TEST_MEMORY_H

#include "harness.h"

/* Those from PLAIN on are device memory. */
enum memory_kind { HOST, PINNED, PLAIN, POOLED, VIRTUAL, MANAGED, MEMORY_KINDS };

extern const char *const memory_names[MEMORY_KINDS];

struct place {
    enum memory_kind kind;
    int nth_device; /* counted from this rank's own, round those that the tests may use */
    void *context;  /* that device's primary one */
};

/*
 * Sets the place of memory that names none: a kind's name, "device" for a seeded kind of device
 * memory for each buffer, or "mixed" for any kind on either of two devices.
 */
bool memory_choose(const char *name);
const char *memory_chosen(void);

/* Aligned to a cache line, and not initialised. The place may be NULL. */
void *memory_allocate(const struct place *place, size_t bytes);
void memory_free(void *memory);

bool memory_is_on_device(const void *address);

/* On a device the bytes may still be on their way in stream 0, for the collective to wait for. */
void memory_write(void *to, const void *from, size_t bytes);

/* Lets earlier writes land, so that they race with a collective that is not yet done with them. */
void memory_settle(const void *address);

/* Waits for the test's own writes, and for no work that a collective may have left unfinished. */
void memory_read(void *to, const void *from, size_t bytes);

struct allocation {
    struct place place;
    unsigned char *start;
    size_t bytes;
};

/* What test/cuda/harness adds, in a build with the CUDA Toolkit. */
struct gpu_support {
    void (*open)(void);  /* initialises CUDA, and makes this rank's own device current */
    void (*close)(void); /* after MPI_Finalize: checks what zshard left behind */
    bool (*is_stand_in)(void);
    void (*allocate)(struct allocation *allocation);
    void (*free)(const struct allocation *allocation);
    void (*write)(const struct place *place, void *to, const void *from, size_t bytes);
    void (*settle)(const struct place *place);
    void (*read)(const struct place *place, void *to, const void *from, size_t bytes);
};

/* NULL in a build without. */
extern const struct gpu_support *gpu_support;

#endif
