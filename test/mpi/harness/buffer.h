/* The memory that tests hand to MPI: elements of any datatype between guard bytes. A shadow copy
 * follows what the test has written or accepted, so any other write shows, in a hole as well. */
#ifndef TEST_BUFFER_H
#define TEST_BUFFER_H

#include "memory.h"

struct buffer {
    unsigned char *memory, *shadow;
    size_t bytes;
    MPI_Aint origin; /* of element 0; outside the memory for some lower bounds */
    MPI_Aint extent;
    int element_bytes;
    MPI_Datatype type; /* borrowed */
};

struct buffer buffer_create(MPI_Datatype type, int count, int misalignment);
struct buffer buffer_create_in(const struct place *place, MPI_Datatype type, int count,
                               int misalignment);
void buffer_free(struct buffer *buffer);

void *buffer_address(const struct buffer *buffer, int element);

/* These move count elements, from the first on, from and to packed bytes. Reading accepts them. */
void buffer_write(struct buffer *buffer, int first, int count, const void *packed);
void buffer_read(struct buffer *buffer, int first, int count, void *packed);

/* Whether every byte is as it was written or accepted. */
bool buffer_is_intact(const struct buffer *buffer);

#endif
