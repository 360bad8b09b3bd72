/*
 * component/ is Open MPI's side. It calls these for zshard.h's operations, in the calls that zshard
 * does not serve.
 */
#ifndef ZS_COMPONENT_CALLBACKS_H
#define ZS_COMPONENT_CALLBACKS_H

#include "component/component.h"

MPI_User_function zs_callback_avg, zs_callback_sum, zs_callback_prod, zs_callback_min,
    zs_callback_max;

#endif
