#include "engine/message.h"

#include <stdarg.h>
#include <stdio.h>

#include "engine/team.h"

static void add_list(zs_text_t *text, const char *format, va_list arguments)
{
    static const char cut[] = "...\n";
    size_t room = sizeof text->bytes - text->length;
    int length = vsnprintf(text->bytes + text->length, room, format, arguments);

    if (length >= 0 && (size_t)length < room) {
        text->length += (size_t)length;
    } else {
        text->length = sizeof text->bytes - 1;
        memcpy(text->bytes + sizeof text->bytes - sizeof cut, cut, sizeof cut);
    }
}

void zs_text_add(zs_text_t *text, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add_list(text, format, arguments);
    va_end(arguments);
}

void zs_text_quote(zs_text_t *text, const char *string)
{
    zs_text_add(text, "\"");
    for (const unsigned char *next = (const unsigned char *)string; *next; next++) {
        if (*next < ' ' || *next == 0x7f) {
            zs_text_add(text, "\\x%02x", *next);
        } else {
            zs_text_add(text, *next == '"' || *next == '\\' ? "\\%c" : "%c", *next);
        }
    }
    zs_text_add(text, "\"");
}

void zs_say(const zs_team_t *team, const char *format, ...)
{
    const zs_runtime_t *runtime = &team->engine->runtime;
    zs_text_t text = {0};
    va_list arguments;

    zs_text_add(&text, "zshard: rank %d of ", team->rank);
    zs_text_quote(&text, team->name);
    zs_text_add(&text, ": ");
    va_start(arguments, format);
    add_list(&text, format, arguments);
    va_end(arguments);
    zs_text_add(&text, "\n");
    runtime->print(text.bytes);
}
