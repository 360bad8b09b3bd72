/* The training text, made from a small grammar. */
#ifndef ZS_EXAMPLES_CORPUS_H
#define ZS_EXAMPLES_CORPUS_H

#include <stddef.h>
#include <stdint.h>

/* A generator that gives every rank the same numbers from the same seed. */
static inline uint32_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*seed >> 32);
}

/* Writes LENGTH characters of ASCII, the same in every call. */
void corpus_generate(unsigned char *text, size_t length);

#endif
