#include "each.h"

EACH(float, fabsf(x))
