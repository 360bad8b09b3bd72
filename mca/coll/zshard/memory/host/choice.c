/* Chooses the instruction set at run time, so that one binary serves a mixed cluster. */
#include "memory/host/tables.h"

#include <string.h>

#ifdef ZS_HOST_X86
#include <cpuid.h>

/* A hypervisor may hide it, and older compilers' __builtin_cpu_supports() cannot ask for it. */
static bool has_f16c(void)
{
    unsigned eax, ebx, ecx, edx;

    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}
#endif

static bool is_wanted(const zs_memory_t *table, const char *instruction_set)
{
    return strcmp(instruction_set, "auto") == 0 || strcmp(instruction_set, table->name) == 0;
}

const zs_memory_t *zs_host_memory(const char *instruction_set)
{
#if defined(ZS_HOST_X86)
    if (is_wanted(&zs_host_avx512, instruction_set) && __builtin_cpu_supports("avx512f") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
        return &zs_host_avx512;
    }
    if (is_wanted(&zs_host_avx2, instruction_set) && __builtin_cpu_supports("avx2") && has_f16c()) {
        return &zs_host_avx2;
    }
#elif defined(ZS_HOST_NEON)
    if (is_wanted(&zs_host_neon, instruction_set)) {
        return &zs_host_neon;
    }
#endif
    return is_wanted(&zs_host_portable, instruction_set) ? &zs_host_portable : NULL;
}
