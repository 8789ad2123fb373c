#include "each.h"

EACH(_Float16, tanhf(sqrtf(fabsf(x))))
