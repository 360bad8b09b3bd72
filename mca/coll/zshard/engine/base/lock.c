#include "engine/base/lock.h"

atomic_bool zs_threads_are_allowed;
