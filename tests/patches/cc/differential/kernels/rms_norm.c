// f16[-8,8] f16[0.5,2] -> f16
#include "operands.h"

KERNEL {
    IN(0, __fp16, x); IN(1, __fp16, weight); OUT(2, __fp16, y);
    float squares = 0;
    EACH(i) squares += x[i] * x[i];
    float scale = 1 / sqrtf(squares / bk_count(args, 0) + 1e-5f);
    EACH(i) y[i] = x[i] * scale * weight[i];
}
