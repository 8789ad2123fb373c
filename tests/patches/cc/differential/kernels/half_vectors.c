// f16 -> f16
#include "operands.h"

typedef _Float16 half8 __attribute__((ext_vector_type(8), aligned(2)));
typedef float float8 __attribute__((ext_vector_type(8)));
typedef float float3 __attribute__((ext_vector_type(3)));

KERNEL {
    IN(0, _Float16, x); OUT(1, _Float16, y);
    int count = bk_count(args, 0), at = 0;
    for (; at + 8 <= count; at += 8) {
        half8 v = *(const half8 *)(x + at);
        float8 wide = __builtin_convertvector(v * v.s76543210 + v, float8) * 0.3f;
        wide.s024 = wide.s135 - (float3){1, 2, 3};
        *(half8 *)(y + at) = __builtin_convertvector(wide, half8) - __builtin_elementwise_abs(v);
    }
    for (; at < count; at++) y[at] = -x[at];
}
