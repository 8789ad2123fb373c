// f32[-300,300] u8 -> i8 f16 u8
#include <math.h>
#include "operands.h"

KERNEL {
    IN(0, float, x); IN(1, uint8_t, packed); OUT(2, int8_t, q); OUT(3, __fp16, y); OUT(4, uint8_t, u);
    EACH(i) q[i] = fminf(fmaxf(rintf(x[i] * 0.5f), -128), 127);
    EACH(i) y[i] = ((packed[i / 2] >> 4 * (i & 1) & 15) - 8) * 0.37f;
    EACH(i) u[i] = x[i] < 0 ? 0 : x[i] > 255 ? 255 : (uint8_t)(x[i] + 0.25f);
}
