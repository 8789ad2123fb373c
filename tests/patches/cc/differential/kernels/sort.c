// f16[-100,100] -> f16 u16
#include "operands.h"

KERNEL {
    IN(0, __fp16, x); OUT(1, __fp16, y); OUT(2, uint16_t, order);
    float keys[256];
    EACH(i) {
        int at = i;
        for (; at > 0 && keys[at - 1] > x[i]; at--) keys[at] = keys[at - 1], order[at] = order[at - 1];
        keys[at] = x[i], order[at] = i;
    }
    EACH(i) y[i] = keys[i];
}
