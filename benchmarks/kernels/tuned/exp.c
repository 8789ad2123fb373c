#include "each.h"

EACH(_Float16, expf(x))
