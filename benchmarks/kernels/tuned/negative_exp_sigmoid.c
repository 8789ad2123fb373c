#include "each.h"

static _Float16 fused(_Float16 x) {
    _Float16 power = expf(-x);
    return 1 / (1 + expf(-power));
}

EACH(_Float16, fused(x))
