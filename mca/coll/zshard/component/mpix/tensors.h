/*
 * component/mpix/ is what libzshard calls. This turns a list of tensors into one call. The tensors
 * become the runs of layouts, so they go straight to and from the engine's chunks and buckets.
 */
#ifndef ZS_COMPONENT_MPIX_TENSORS_H
#define ZS_COMPONENT_MPIX_TENSORS_H

#include "api/bridge.h"
#include "component/args/arguments.h"

/*
 * After zs_describe_begin(), with any root set. Like the rest of describing it never fails: a bad
 * list gets a message and a `fault`. An allreduce is in place, and takes no duplicates.
 */
void zs_describe_tensors(zs_arguments_t *arguments, const zs_tensors_t *tensors, zs_team_t *team);

#endif
