// f64 f64 f32 -> f64 f32
#include "operands.h"

KERNEL {
    IN(0, double, a); IN(1, double, b); IN(2, float, c); OUT(3, double, y); OUT(4, float, z);
    EACH(i) {
        long double sum = a[i] + b[i];
        y[i] = (a[i] >= b[i] ? sum * c[i] : -a[i] / b[i]) - 0.1;
        z[i] = c[i] * 0.3 + (a[i] != b[i]);
    }
}
