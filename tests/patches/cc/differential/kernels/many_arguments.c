// i32 f32[-9,9] -> f64
#include <stdarg.h>
#include "operands.h"

NOINLINE double spread(int8_t a, int64_t b, float c, double d, uint16_t e, int f, int64_t g, float h, int8_t j,
                       double k, _Float16 l, int m) {
    return a + b * 0.5 + c * d - e + (double)f * g + h / 3 + j * k + (float)l - m;
}

NOINLINE double total(const char *kinds, ...) {
    va_list list;
    va_start(list, kinds);
    double sum = 0;
    for (; *kinds; kinds++)
        sum = 2 * sum + (*kinds == 'i' ? va_arg(list, int) : *kinds == 'l' ? va_arg(list, int64_t) : va_arg(list, double));
    va_end(list);
    return sum;
}

KERNEL {
    IN(0, int, a); IN(1, float, b); OUT(2, double, y);
    EACH(i) {
        y[i] = spread(a[i], a[i] * 5ll, b[i], b[i] * 0.1, a[i], i, -i, b[n - 1], a[i] >> 8, b[0], b[i], n);
        y[i] += total("idlidldi", a[i], b[i], 1ll << 35, i, 0.25, (int64_t)a[i], y[i], 'c');
    }
}
