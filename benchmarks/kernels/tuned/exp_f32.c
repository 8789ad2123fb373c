#include "each.h"

EACH(float, expf(x))
