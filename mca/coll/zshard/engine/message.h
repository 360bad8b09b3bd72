/* engine/ runs a call's life. This builds what it tells the user, without allocating. */
#ifndef ZS_ENGINE_MESSAGE_H
#define ZS_ENGINE_MESSAGE_H

#include "engine/engine.h"

/* Starts as {0}. What does not fit is cut, and the text then ends in "...". */
typedef struct {
    size_t length;
    char bytes[8192];
} zs_text_t;

void zs_text_add(zs_text_t *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* The length of the UTF-8 character at `text`, or 0 if there is none. */
int zs_utf8_length(const unsigned char *text);
/* Adds a user's string in quotes, with anything that could pass for our own output escaped. */
void zs_text_quote(zs_text_t *text, const char *string);

/* For text from another process: replaces control characters, but for `newlines` if those may stay.
 */
void zs_text_make_plain(zs_text_t *text, bool newlines);

/* Both print one line that starts with this rank and the communicator. The first is for errors. */
void zs_say(zs_team_t *team, const char *format, ...) __attribute__((format(printf, 2, 3)));
void zs_warn(const zs_team_t *team, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For a step that other ranks wait for, and that so cannot fail alone: progress tries it again. */
void zs_warn_of_memory(const zs_team_t *team);

/* A team's last error. These may hold any lock. The copy lacks the final newline. */
void zs_team_keep_error(zs_team_t *team, const char *message);
void zs_team_copy_error(const zs_team_t *team, char *text, size_t bytes);

#endif
