/* What --tune leaves: an ordinary MCA parameter file. */
#ifndef ZS_BENCH_TUNING_FILE_H
#define ZS_BENCH_TUNING_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* As a parameter takes it: "64K", "2.50us" or "400Gbit/s". */
typedef struct {
    char text[24];
} value_text_t;

typedef struct {
    const char *name;
    value_text_t value;
    const char *why_unset; /* NULL if it was measured */
} setting_t;

typedef struct {
    int ranks, hosts, count;
    const setting_t *settings;
} tuning_t;

value_text_t size_text(size_t bytes);
value_text_t time_text(double seconds);
value_text_t bandwidth_text(double bytes_a_second);
void setting_print(FILE *stream, const setting_t *setting);

/* Neither replaces a file. Both return false after a message. */
bool tuning_file_can_be_made(const char *path);
bool tuning_file_write(const char *path, const tuning_t *tuning);

#endif
