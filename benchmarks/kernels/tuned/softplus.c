#include "each.h"

EACH(_Float16, fmaxf(x, 0) + logf(1 + expf(-fabsf(x))))
