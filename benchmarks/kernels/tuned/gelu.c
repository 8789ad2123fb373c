#include "each.h"

static _Float16 gelu(_Float16 x) {
    _Float16 gate = 1 / (1 + expf(-x * (1.59577f16 + 0.071355f16 * x * x)));
    return x * gate;
}

EACH(_Float16, gelu(x))
