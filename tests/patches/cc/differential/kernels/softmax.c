// f32[-20,20] -> f32 within 2e-6
#include <float.h>
#include <math.h>
#include "operands.h"

KERNEL {
    IN(0, float, x); OUT(1, float, y);
    float top = -FLT_MAX, sum = 0;
    EACH(i) top = fmaxf(top, x[i]);
    EACH(i) sum += y[i] = expf(x[i] - top);
    EACH(i) y[i] = y[i] / sum * 8 + logf(sum);
}
