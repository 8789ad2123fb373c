// i32 -> i32
/* What C leaves to the compiler. The host build can judge a kernel only if it makes the same choices. */
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include "operands.h"

enum Small { ONE = 1 };
struct Mixed { char a; long long b; short c; long double d; int plain : 3; };

static const int FACTS[] = {
    CHAR_MIN, (char)200, sizeof(long), sizeof(void *), sizeof(long double), LDBL_MANT_DIG, FLT_EVAL_METHOD,
    sizeof(enum Small), sizeof(bool), sizeof(wchar_t), sizeof(struct Mixed), offsetof(struct Mixed, d),
    _Generic((size_t)0, unsigned: 1, default: 2), -7 >> 1,
    FP_ILOGB0, FP_ILOGBNAN, FP_NAN, FP_INFINITE, FP_ZERO, FP_SUBNORMAL, FP_NORMAL, (int)(M_PI * 1e8),
    sizeof(int_fast8_t), sizeof(int_fast16_t), sizeof(int_fast32_t), sizeof(intmax_t), sizeof(float_t),
};

extern inline int halved(int v) { return div(v, 2).quot; }

KERNEL {
    IN(0, int, x); OUT(1, int, y);
    const int count = sizeof FACTS / sizeof *FACTS;
    EACH(i) y[i] = i < count ? FACTS[i] : (struct Mixed){.plain = x[i]}.plain + halved(x[i]);
}
