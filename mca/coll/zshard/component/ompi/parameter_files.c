#include "component/ompi/parameter_files.h"

#include <string.h>

#include "component/base/versions.h"
#include "opal/mca/base/mca_base_vari.h"
#include "opal/mca/installdirs/installdirs.h"
#include "opal/util/argv.h"
#include "opal/util/opal_environ.h"
#include "opal/util/os_path.h"

static void add_value(char ***values, const char *file, const char *name)
{
    mca_base_var_file_value_t *entry;
    opal_list_t entries;

    OBJ_CONSTRUCT(&entries, opal_list_t);
    mca_base_parse_paramfile(file, &entries);
    OPAL_LIST_FOREACH (entry, &entries, mca_base_var_file_value_t) {
        const char *key = entry->mbvfv_var;
        /* A name may begin with its project's. */
        if (strcmp(key + (strncmp(key, "ompi_", 5) == 0 ? 5 : 0), name) == 0) {
            opal_argv_append_nosize(values, entry->mbvfv_value ? entry->mbvfv_value : "");
        }
    }
    OPAL_LIST_DESTRUCT(&entries);
}

/* The mpirun of 5.0 reads the usual two itself, and leaves them out of its processes' list. */
static void add_values_of_launcher(char ***values, const char *name)
{
    const char *places[][3] = {
        {"OPAL_USER_PARAMS_GIVEN", opal_home_directory(), ".openmpi/mca-params.conf"},
        {"OPAL_SYS_PARAMS_GIVEN", opal_install_dirs.sysconfdir, "openmpi-mca-params.conf"}};

    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        char *file = getenv(places[i][0]) && places[i][1]
                         ? opal_os_path(false, places[i][1], places[i][2], NULL)
                         : NULL;
        if (file) {
            add_value(values, file, name);
        }
        free(file);
    }
}

char **zs_values_in_files(const char *name)
{
    /* Those of --tune come first. The second list also has those of --am, and ft-mpi. */
    static const char *const lists[] = {"mca_base_envar_file_prefix", "mca_base_param_files"};
    char **values = NULL;

    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        const char *list = zs_string_parameter(lists[i]);
        char *copy = list && strcmp(list, "none") != 0 ? strdup(list) : NULL;
        for (char *rest = copy, *file; (file = strsep(&rest, ",:"));) {
            add_value(&values, file, name);
        }
        free(copy);
    }
    add_values_of_launcher(&values, name);
    return values;
}

/* The length of the word with which the text begins, or 0. */
static size_t begins_with(const char *text, const char *const *words)
{
    while (*words && strncmp(text, *words, strlen(*words)) != 0) {
        words++;
    }
    return *words ? strlen(*words) : 0;
}

/* No-break spaces come with text that was copied from a web page. */
static size_t blank_bytes(const char *text, bool follows_ascii)
{
    static const char *const blanks[] = {" ",  "\t",     "\r",     "\n",     "\f",
                                         "\v", "\u00a0", "\u2007", "\u202f", NULL};

    /* Alone, this byte is Latin-1's. */
    return *text == '\xa0' && follows_ascii ? 1 : begins_with(text, blanks);
}

static const char *skip_blanks(const char *text)
{
    for (size_t bytes; (bytes = blank_bytes(text, true));) {
        text += bytes;
    }
    return text;
}

static bool is_comment(const char *text)
{
    return begins_with(text, (const char *const[]){"#", "//", "/*", NULL});
}

/* Where the quoted value that begins at `*start` ends, and then moves `*start` into it. Or NULL. */
static const char *unquote(const char **start)
{
    static const char *const pairs[][2] = {
        {"\"", "\""}, {"'", "'"}, {"\u201c", "\u201d"}, {"\u2018", "\u2019"}};

    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++) {
        size_t bytes = begins_with(*start, (const char *const[]){pairs[i][0], NULL});
        const char *end = bytes ? strstr(*start + bytes, pairs[i][1]) : NULL;
        const char *rest = end ? skip_blanks(end + bytes) : NULL;
        if (rest && (*rest == '\0' || is_comment(rest))) {
            *start += bytes;
            return end;
        }
    }
    return NULL;
}

void zs_value_tidy(zs_text_t *value, const char *given, bool is_path)
{
    const char *start = skip_blanks(given);
    const char *quote = unquote(&start);
    const char *end = quote ? quote : start + strlen(start);

    for (const char *at = start; at < end && (quote || is_path || *at != '#');) {
        if (blank_bytes(at, at == start || (unsigned char)at[-1] < 0x80) == 0) {
            zs_text_add(value, "%c", *at++);
            continue;
        }
        const char *next = skip_blanks(at);
        if (!quote && (next == end || is_comment(next))) {
            break;
        }
        if (is_path) {
            zs_text_add(value, "%.*s", (int)(next - at), at);
        } else if (at > start && next < end) {
            zs_text_add(value, " ");
        }
        at = next;
    }
}
