// f16 f16 -> f16 f16
/* _Float16 rounds after each operation. */
#include "operands.h"

NOINLINE _Float16 mix(_Float16 a, _Float16 b, _Float16 t) { return a + (b - a) * t; }

KERNEL {
    IN(0, _Float16, a); IN(1, _Float16, b); OUT(2, _Float16, y); OUT(3, _Float16, z);
    EACH(i) y[i] = a[i] * b[i] * 0.1f16 + (a[i] < 0 ? -a[i] : b[i]);
    EACH(i) z[i] = mix(a[i], b[i], (_Float16)i / 64) / (b[i] + 3);
}
