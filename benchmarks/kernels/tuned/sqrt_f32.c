#include "each.h"

EACH(float, sqrtf(x))
