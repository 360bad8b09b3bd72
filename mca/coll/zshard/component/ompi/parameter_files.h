/* component/ompi/ is what Open MPI calls. This reads its parameter files. */
#ifndef ZS_COMPONENT_OMPI_PARAMETER_FILES_H
#define ZS_COMPONENT_OMPI_PARAMETER_FILES_H

#include "engine/log/message.h"

/*
 * Each file's value for the parameter, the one that takes precedence first, even where the command
 * line has overridden them all. For opal_argv_free(); NULL if there is none.
 */
char **zs_values_in_files(const char *name);

/*
 * Open MPI takes all the rest of a line for the value. This drops a comment, quotes and the blanks
 * around them. A path keeps the blanks within it, and a # that follows no blank.
 */
void zs_value_tidy(zs_text_t *value, const char *given, bool is_path);

#endif
