// f16 f16 -> f16 f32
/* __fp16 computes in float and rounds when it is stored. */
#include "operands.h"

KERNEL {
    IN(0, __fp16, a); IN(1, __fp16, b); OUT(2, __fp16, y); OUT(3, float, z);
    EACH(i) {
        __fp16 product = a[i] * b[i];
        y[i] = a[i] > b[i] ? product * a[i] + 0.25f : -a[i] / b[i];
        z[i] = product - a[i] * b[i];
    }
}
