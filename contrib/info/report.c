#include "report.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

typedef struct kept {
    struct kept *next;
    char text[];
} kept_t;

enum { MOST_PROBLEMS = 64 };

static kept_t *kept;
static struct {
    const char *what, *fix;
} problems[MOST_PROBLEMS];
static int problem_count;

char *text_of(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    kept_t *new = length < 0 ? NULL : malloc(sizeof *new + (size_t)length + 1);
    if (!new) {
        fputs("zshard-info: out of memory\n", stderr);
        exit(2);
    }
    va_start(arguments, format);
    vsnprintf(new->text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    new->next = kept;
    kept = new;
    return new->text;
}

const char *size_text(size_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double size = (double)bytes;

    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (size < 1024) {
            return text_of("%.4g %s", size, units[i]);
        }
        size /= 1024;
    }
    return "unlimited";
}

const char *shell_word(const char *text)
{
    static const char harmless[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                   "0123456789_-+.,/:";
    const char *word = "'";

    if (*text && text[strspn(text, harmless)] == '\0') {
        return text;
    }
    for (const char *quote; (quote = strchr(text, '\'')); text = quote + 1) {
        word = text_of("%s%.*s'\\''", word, (int)(quote - text), text);
    }
    return text_of("%s%s'", word, text);
}

void print_plainly(FILE *stream, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool is_utf8_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;

        if (is_utf8_control) {
            fprintf(stream, "\\xc2\\x%02x", *++at);
        } else if (*at < ' ' || *at == 0x7f) {
            fprintf(stream, "\\x%02x", *at);
        } else {
            fputc(*at, stream);
        }
    }
}

void report_fact(const char *label, const char *text)
{
    printf("%-17s", text_of("%s:", label));
    print_plainly(stdout, text);
    putchar('\n');
}

void report_problem(const char *what, const char *fix)
{
    if (problem_count < MOST_PROBLEMS) {
        problems[problem_count].what = what;
        problems[problem_count++].fix = fix;
    }
}

bool has_problems(void)
{
    return problem_count > 0;
}

int report_close(void)
{
    for (int i = 0; i < problem_count; i++) {
        fputs("\nProblem: ", stdout);
        print_plainly(stdout, problems[i].what);
        fputs("\n    Fix: ", stdout);
        print_plainly(stdout, problems[i].fix);
        putchar('\n');
    }
    if (problem_count == 0) {
        puts("\nNo problems found.");
    }
    return problem_count;
}
