// u16 -> u32
#include "operands.h"

KERNEL {
    IN(0, uint16_t, x); OUT(1, unsigned, y);
    unsigned histogram[1600] = {0};
    EACH(i) histogram[x[i] % 1600] += i + 1;
    for (int bin = 1; bin < 1600; bin++) histogram[bin] += histogram[bin - 1];
    EACH(i) y[i] = histogram[1599 - x[i] % 1600];
}
