/* memory/ copies and reduces bytes. Host memory has one table for each instruction set. */
#ifndef ZS_MEMORY_HOST_H
#define ZS_MEMORY_HOST_H

#include "memory/memory.h"

#if defined(__x86_64__)
#define ZS_HOST_X86 1
extern const zs_memory_t zs_host_avx512;
extern const zs_memory_t zs_host_avx2;
#elif defined(__aarch64__) && defined(__ARM_NEON) && defined(__AARCH64EL__)
#define ZS_HOST_NEON 1
extern const zs_memory_t zs_host_neon;
#endif

extern const zs_memory_t zs_host_portable;

#endif
