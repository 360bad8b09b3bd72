#include "component/base/quantities.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

/* Two whole numbers, so that only the last division rounds. */
typedef struct {
    double digits, divisor;
} decimal_t;

/* Returns what follows, or NULL. Without strtod, which would follow the program's locale. */
static const char *read_decimal(const char *text, decimal_t *number)
{
    *number = (decimal_t){0, 1};
    if (!isdigit((unsigned char)*text)) {
        return NULL;
    }
    for (; isdigit((unsigned char)*text); text++) {
        number->digits = 10 * number->digits + (*text - '0');
    }
    if (*text == '.') {
        while (isdigit((unsigned char)*++text)) {
            number->digits = 10 * number->digits + (*text - '0');
            number->divisor *= 10;
        }
    }
    return isfinite(number->digits) && isfinite(number->divisor) ? text : NULL;
}

static const char *read_up_to_unit(const char *text, decimal_t *number)
{
    const char *rest = read_decimal(text, number);

    return rest ? rest + (*rest == ' ') : NULL;
}

bool zs_read_number(const char *text, double *number)
{
    decimal_t decimal;
    const char *rest = read_decimal(text, &decimal);

    *number = decimal.digits / decimal.divisor;
    return rest && *rest == '\0';
}

bool zs_read_time(const char *text, double *seconds)
{
    /* The micro sign and the Greek letter look alike. */
    static const struct {
        const char *name;
        double in_a_second;
    } units[] = {{"s", 1},         {"ms", 1e3},      {"us", 1e6},
                 {"\u00b5s", 1e6}, {"\u03bcs", 1e6}, {"ns", 1e9}};
    decimal_t decimal;
    const char *unit = read_up_to_unit(text, &decimal);

    for (size_t i = 0; unit && i < sizeof units / sizeof *units; i++) {
        if (strcasecmp(unit, units[i].name) == 0) {
            *seconds = decimal.digits / (decimal.divisor * units[i].in_a_second);
            return true;
        }
    }
    return false;
}

/* Or 0. Only its case tells a B from a b, so in a unit that is all of one case it tells nothing. */
static int units_in_a_byte(const char *unit, bool has_small_prefix)
{
    if (strcasecmp(unit, "bit/s") == 0 || strcasecmp(unit, "bit") == 0 ||
        strcmp(unit, "bps") == 0 || (strcmp(unit, "b/s") == 0 && !has_small_prefix)) {
        return 8;
    }
    return strcmp(unit, "B/s") == 0;
}

bool zs_read_bandwidth(const char *text, double *bytes_a_second)
{
    static const char prefixes[] = "KMGT";
    static const double factors[] = {1e3, 1e6, 1e9, 1e12};
    decimal_t decimal;
    const char *unit = read_up_to_unit(text, &decimal);

    if (!unit) {
        return false;
    }
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    int in_a_byte = units_in_a_byte(unit + (prefix != NULL), prefix && *prefix != *unit);
    if (in_a_byte == 0) {
        return false;
    }
    double factor = prefix ? factors[prefix - prefixes] : 1;
    *bytes_a_second = decimal.digits * factor / (decimal.divisor * in_a_byte);
    return true;
}
