#include "child.h"

#include "report.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MOST_OUTPUT = 1 << 20, MOST_QUOTED = 300, POLL_MILLISECONDS = 10 };

int child_seconds = 30;

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* In a group of its own, so that all that it starts can be ended with it. */
static void become_child(int output)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
}

/* Without reaping it, so that its number cannot yet be another group's. */
static bool has_ended(pid_t pid, siginfo_t *end)
{
    end->si_pid = 0;
    return waitid(P_PID, (id_t)pid, end, WEXITED | WNOHANG | WNOWAIT) == 0 && end->si_pid != 0;
}

static const char *describe_end(const siginfo_t *end)
{
    if (end->si_pid == 0) {
        return text_of("gave no answer in %d s", child_seconds);
    }
    if (end->si_code != CLD_EXITED) {
        return text_of("crashed (%s)", strsignal(end->si_status));
    }
    return end->si_status ? text_of("ended with status %d", end->si_status) : NULL;
}

/* The pipe's end is no sign of the child's, since a grandchild may hold it open. */
static child_t watch(pid_t pid, int input)
{
    static char output[MOST_OUTPUT];
    struct pollfd source = {.fd = input, .events = POLLIN};
    double deadline = now() + child_seconds;
    siginfo_t end = {0};
    size_t length = 0;

    while (now() < deadline) {
        bool is_over = has_ended(pid, &end);
        char piece[4096];

        if (poll(&source, 1, is_over ? 0 : POLL_MILLISECONDS) > 0) {
            ssize_t bytes = read(input, piece, sizeof piece);
            source.fd = bytes == 0 ? -1 : input;
            for (ssize_t i = 0; i < bytes && length < sizeof output; i++) {
                output[length] = piece[i];
                length += piece[i] != '\0';
            }
        } else if (is_over) {
            break;
        }
    }
    kill(-pid, SIGKILL);
    /* A process that is stuck in a driver does not even die. */
    waitpid(pid, NULL, WNOHANG);
    return (child_t){text_of("%.*s", (int)length, output), describe_end(&end)};
}

static child_t not_started(void)
{
    return (child_t){"", text_of("could not be started (%s)", strerror(errno))};
}

static child_t fork_and_watch(void (*body)(void *state), void *state)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0) {
        return not_started();
    }
    /* If this is inherited as ignored, no exit status can be had. */
    signal(SIGCHLD, SIG_DFL);
    fflush(stdout);
    pid_t pid = fork();
    if (pid == 0) {
        become_child(ends[1]);
        body(state);
        fflush(stdout);
        _exit(0);
    }
    child_t child = pid < 0 ? not_started() : (child_t){0};
    close(ends[1]);
    if (pid > 0) {
        setpgid(pid, pid);
        child = watch(pid, ends[0]);
    }
    close(ends[0]);
    return child;
}

child_t child_call(void (*body)(void *state), void *state, size_t bytes)
{
    void *shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (shared == MAP_FAILED) {
        return not_started();
    }
    memcpy(shared, state, bytes);
    child_t child = fork_and_watch(body, shared);
    if (!child.failure) {
        memcpy(state, shared, bytes);
    }
    munmap(shared, bytes);
    return child;
}

typedef struct {
    const char *const *arguments, *const *settings;
} command_t;

static void execute(void *state)
{
    const command_t *command = state;

    for (const char *const *setting = command->settings; *setting; setting++) {
        putenv((char *)*setting);
    }
    execv(command->arguments[0], (char *const *)command->arguments);
    fputs(strerror(errno), stderr);
    _exit(127);
}

child_t child_run(const char *const *arguments, const char *const *settings)
{
    return fork_and_watch(execute, &(command_t){arguments, settings});
}

const char *line_after(const char *output, const char *start)
{
    for (const char *line = output; *line; line += *line == '\n') {
        size_t length = strcspn(line, "\n");

        if (strncmp(line, start, strlen(start)) == 0) {
            return text_of("%.*s", (int)(length - strlen(start)), line + strlen(start));
        }
        line += length;
    }
    return NULL;
}

const char *child_said(const char *output)
{
    char words[MOST_QUOTED + 1];
    size_t length = 0;

    for (const char *line = output; *line && length < MOST_QUOTED; line += *line == '\n') {
        int bytes = (int)strcspn(line, "\n");
        /* Open MPI frames its messages with lines of dashes. */
        if ((int)strspn(line, "- ") < bytes) {
            length += (size_t)snprintf(words + length, sizeof words - length, "%s%.*s",
                                       length ? " " : "", bytes, line);
        }
        line += bytes;
    }
    return length ? text_of(". It said: %s%s", words, length > MOST_QUOTED ? "..." : "") : ".";
}
