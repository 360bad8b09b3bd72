#include "tuning_file.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

value_text_t size_text(size_t bytes)
{
    static const char *const units[] = {"", "K", "M", "G"};
    size_t unit = 0;
    value_text_t size;

    for (; bytes > 0 && bytes % 1024 == 0 && unit + 1 < sizeof units / sizeof *units; unit++) {
        bytes /= 1024;
    }
    snprintf(size.text, sizeof size.text, "%zu%.1s", bytes, units[unit]);
    return size;
}

/* To three digits. VALUE is in the first unit, and each unit is a thousand of the one before. */
static value_text_t rounded_text(double value, const char *const *units)
{
    value_text_t rounded;

    for (value = fmax(value, 1); value >= 1000 && units[1]; units++) {
        value /= 1000;
    }
    snprintf(rounded.text, sizeof rounded.text, "%.*f%s", (value < 10) + (value < 100), value,
             *units);
    return rounded;
}

value_text_t time_text(double seconds)
{
    return rounded_text(seconds * 1e9, (const char *const[]){"ns", "us", "ms", "s", NULL});
}

value_text_t bandwidth_text(double bytes_a_second)
{
    return rounded_text(bytes_a_second * 8 / 1e3,
                        (const char *const[]){"kbit/s", "Mbit/s", "Gbit/s", "Tbit/s", NULL});
}

void setting_print(FILE *stream, const setting_t *setting)
{
    if (setting->why_unset) {
        fprintf(stream, "# %s is not set: %s.\n", setting->name, setting->why_unset);
    } else {
        fprintf(stream, "%s = %s\n", setting->name, setting->value.text);
    }
}

static bool complain(const char *path, int error)
{
    fprintf(stderr, "zshard-bench: cannot write '%s': %s. %s with --tune=FILE.\n", path,
            strerror(error), error == EEXIST ? "Move it away, or name another" : "Name another");
    return false;
}

bool tuning_file_can_be_made(const char *path)
{
    FILE *stream = fopen(path, "wx");

    if (!stream) {
        return complain(path, errno);
    }
    fclose(stream);
    unlink(path);
    return true;
}

bool tuning_file_write(const char *path, const tuning_t *tuning)
{
    FILE *stream = fopen(path, "wx");

    if (!stream) {
        return complain(path, errno);
    }
    /* The empty line lets it be appended to a file whose last line has no end. */
    fprintf(stream, "\n# Measured by zshard-bench %s --tune, with %d ranks on %d host%s.\n",
            PACKAGE_VERSION, tuning->ranks, tuning->hosts, tuning->hosts == 1 ? "" : "s");
    for (int i = 0; i < tuning->count; i++) {
        setting_print(stream, &tuning->settings[i]);
    }
    if (fclose(stream) != 0) {
        int error = errno;
        unlink(path);
        return complain(path, error);
    }
    return true;
}
