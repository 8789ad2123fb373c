// f32[-3,3] f32[-3,3] -> f32 f32 within 1e-5
#include "operands.h"

KERNEL {
    IN(0, float, a); IN(1, float, b); OUT(2, float, re); OUT(3, float, im);
    EACH(i) {
        float _Complex z = __builtin_complex(a[i], b[i]), w = z * z / (z + 5);
        re[i] = __real__ w, im[i] = __imag__ w;
    }
}
