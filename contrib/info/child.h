/* Whatever may crash or hang runs in a child process, with a time limit and no shell. */
#ifndef ZS_INFO_CHILD_H
#define ZS_INFO_CHILD_H

#include <stddef.h>

typedef struct {
    const char *output;  /* the start of stdout and stderr together */
    const char *failure; /* worded to follow the child's name; NULL after exit status 0 */
} child_t;

extern int child_seconds;

/* `body` gets a copy of the `bytes` at `state`, which comes back if it returns. */
child_t child_call(void (*body)(void *state), void *state, size_t bytes);
/* Both lists end with NULL. `settings` are NAME=VALUE. */
child_t child_run(const char *const *arguments, const char *const *settings);

/* What follows `start` on the first line of `output` that begins with it, or NULL. */
const char *line_after(const char *output, const char *start);
/* The first words of `output`, on one line, to end a sentence about the child. */
const char *child_said(const char *output);

#endif
