#include "each.h"

EACH(_Float16, sinf(x))
