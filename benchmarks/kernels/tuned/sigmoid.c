#include "each.h"

EACH(_Float16, 1 / (1 + expf(-x)))
