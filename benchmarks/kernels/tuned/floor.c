#include "each.h"

EACH(_Float16, floorf(x))
