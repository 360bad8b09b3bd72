#include "component/base/process.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

zs_parameters_t zs_parameters;
zs_engine_t *zs_process_engine;

void zs_print(const char *text)
{
    (void)fputs(text, stderr);
}

/* Newer glibc's fprintf writes 128 bytes at a time, and the ranks' messages would interleave. */
void zs_print_message(const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    zs_print(text);
}

int zs_lacks_memory(const char *for_what)
{
    zs_print_message("zshard: rank %d has no memory left for %s.\n", zs_world_rank(), for_what);
    return MPI_ERR_NO_MEM;
}

void zs_end_for_lack_of(const char *what)
{
    zs_lacks_memory(what);
    zs_abort_job();
    _exit(1);
}
