// f32[-1,1] f32[-20000,20000] -> f32 f32 within 1e-6
/* Angles on both sides of where sinf and cosf take their long path. */
#include <math.h>
#include "operands.h"

KERNEL {
    IN(0, float, x); IN(1, float, angle); OUT(2, float, y); OUT(3, float, z);
    EACH(i) y[i] = x[i] * cosf(angle[i]) - x[n - 1 - i] * sinf(angle[i]);
    EACH(i) z[i] = sinf(angle[i] * 0.001f) + powf(10000, -2.0f * i / n);
}
