#include "each.h"

static _Float16 mish(_Float16 x) {
    _Float16 power = expf(x), softplus = logf(1 + power), gate = tanhf(softplus);
    return x * gate;
}

EACH(_Float16, mish(x))
