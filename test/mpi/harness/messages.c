#include "messages.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 20 };

static int file, real_stderr;
static off_t start;

void messages_open(const char *folder)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/messages", folder);
    file = open(path, O_RDWR | O_CREAT | O_APPEND, 0600);
    real_stderr = dup(STDERR_FILENO);
    if (file < 0 || real_stderr < 0) {
        die("cannot create the file for messages");
    }
}

static const char *collected(void)
{
    static char text[64 * KIB];
    ssize_t bytes = pread(file, text, sizeof(text) - 1, start);

    text[bytes > 0 ? bytes : 0] = '\0';
    return text;
}

void messages_begin(void)
{
    start = lseek(file, 0, SEEK_END);
    meet_in_progress();
    dup2(file, STDERR_FILENO);
}

void messages_end(void)
{
    dup2(real_stderr, STDERR_FILENO);
    meet_in_progress();
    if (world_rank == 0) {
        fputs(collected(), stderr);
    }
}

int messages_count(const char *text)
{
    int count = 0;

    for (const char *found = strstr(collected(), text); found; found = strstr(found + 1, text)) {
        count++;
    }
    return count;
}

void messages_await(const char *text, void (*idle)(void))
{
    double deadline = MPI_Wtime() + PATIENCE_SECONDS;

    while (messages_count(text) == 0 && CHECK_THAT(MPI_Wtime() < deadline, "never saw %s", text)) {
        idle();
    }
}
