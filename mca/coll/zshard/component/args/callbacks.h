/*
 * component/args/ reads MPI's arguments. Open MPI calls these for zshard.h's operations, in the
 * calls that zshard does not serve.
 */
#ifndef ZS_COMPONENT_ARGS_CALLBACKS_H
#define ZS_COMPONENT_ARGS_CALLBACKS_H

#include "component/base/process.h"

MPI_User_function zs_callback_avg, zs_callback_sum, zs_callback_prod, zs_callback_min,
    zs_callback_max;

#endif
