#include "each.h"

static _Float16 hswish(_Float16 x) {
    _Float16 gate = x * (_Float16)(1 / 6.0) + 0.5f16;
    return x * (gate < 0 ? 0 : gate > 1 ? 1 : gate);
}

EACH(_Float16, hswish(x))
