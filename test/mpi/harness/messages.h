/* Collects what all ranks print to stderr, so that a case can wait for a message and check it. */
#ifndef TEST_MESSAGES_H
#define TEST_MESSAGES_H

#include "harness.h"

void messages_open(const char *folder);

/* All ranks call these. The end also shows what was collected. */
void messages_begin(void);
void messages_end(void);

/* How often the text has been printed since the beginning, also after the end. */
int messages_count(const char *text);

/* Calls `idle` until the text has been printed. It gives up, and fails, after many seconds. */
void messages_await(const char *text, void (*idle)(void));

#define CHECK_PRINTED(times, text)                                                                 \
    CHECK_THAT(messages_count(text) == (times), "not printed %d times: %s", times, text)

#endif
