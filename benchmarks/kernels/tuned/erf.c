#include "each.h"

EACH(_Float16, erff(x))
