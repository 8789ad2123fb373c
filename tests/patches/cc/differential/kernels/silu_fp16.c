// f16[-12,12] -> f16 within 1e-3
#include "operands.h"

KERNEL {
    IN(0, __fp16, x); OUT(1, __fp16, y);
    EACH(i) y[i] = x[i] / (1 + expf(-x[i]));
}
