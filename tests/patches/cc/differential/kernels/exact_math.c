// f32 f32 f64 -> f32 f64 i32
#include <math.h>
#include "operands.h"

#define PICK(s, x, y)                                                                                     \
    (i % 14 == 0 ? floor##s(x) : i % 14 == 1 ? ceil##s(x) : i % 14 == 2 ? trunc##s(x)                     \
     : i % 14 == 3 ? round##s(x) : i % 14 == 4 ? nearbyint##s(x) : i % 14 == 5 ? sqrt##s(fabs##s(x))      \
     : i % 14 == 6 ? fmod##s(x, y) : i % 14 == 7 ? remainder##s(x, y) : i % 14 == 8 ? fma##s(x, y, -x)    \
     : i % 14 == 9 ? ldexp##s(x, i - 150) : i % 14 == 10 ? copysign##s(x, y) : i % 14 == 11 ? fdim##s(x, y) \
     : i % 14 == 12 ? nextafter##s(x, y) : logb##s(x))

KERNEL {
    IN(0, float, a); IN(1, float, b); IN(2, double, c); OUT(3, float, y); OUT(4, double, z); OUT(5, int, k);
    EACH(i) {
        float whole;
        y[i] = PICK(f, a[i], b[i]);
        z[i] = PICK(, c[i], b[i]);
        k[i] = 0;
        if (fabsf(a[i]) < 1e6f) {
            y[i] += frexpf(a[i], &k[i]) + modff(a[i], &whole);
            k[i] += lroundf(a[i]) + llrintf(whole) + lrint(a[i] * 0.3);
        }
    }
}
