// f32 f32 f64 f64 -> u32 u32
#include <math.h>
#include "operands.h"

#define FACTS(a, b)                                                                                      \
    ((a < b) | (a <= b) << 1 | (a == b) << 2 | (a != b) << 3 | !(a > b) << 4 | !(a >= b) << 5            \
     | isunordered(a, b) << 6 | islessgreater(a, b) << 7 | !!isnan(a) << 8 | !!isinf(a) << 9             \
     | !!isfinite(a) << 10 | !!isnormal(a) << 11 | (fpclassify(a) == FP_SUBNORMAL) << 12 | !!signbit(a) << 13 | !a << 14)

KERNEL {
    IN(0, float, a); IN(1, float, b); IN(2, double, c); IN(3, double, d); OUT(4, unsigned, y); OUT(5, unsigned, z);
    EACH(i) y[i] = FACTS(a[i], b[i]), z[i] = FACTS(c[i], d[i]);
}
