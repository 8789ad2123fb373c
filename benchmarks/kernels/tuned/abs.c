#include "each.h"

EACH(_Float16, fabsf(x))
