/* contrib/info/ is zshard-info. This is what it prints: facts at once, and problems at the end. */
#ifndef ZS_INFO_REPORT_H
#define ZS_INFO_REPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* The strings that these return last as long as the program, which is short. */
char *text_of(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
const char *size_text(size_t bytes);
/* One word for a POSIX shell. */
const char *shell_word(const char *text);

/* Control characters come out as \xNN, so that a path cannot forge a line or steer a terminal. */
void print_plainly(FILE *stream, const char *text);

void report_fact(const char *label, const char *text);
void report_problem(const char *what, const char *fix);
bool has_problems(void);
/* Prints the problems, and returns their number. */
int report_close(void);

#endif
