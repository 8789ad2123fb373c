// u32 -> u32 u32
/* Loops that look vectorisable, and are not, or only for some overlaps. */
#include "operands.h"

NOINLINE void add_one(unsigned *to, const unsigned *from, int count) {
    for (int i = 0; i < count; i++) to[i] = from[i] * 3 + 1;
}

KERNEL {
    IN(0, unsigned, x); OUT(1, unsigned, y); OUT(2, unsigned, z);
    int count = bk_count(args, 0);
    add_one(y, x, count);
    for (int gap = 0; gap < 10 && gap < count; gap++) add_one(y + gap, y, count - gap), add_one(y, y + gap, count - gap);
    EACH(i) z[i] = i < 3 ? x[i] : z[i - 3] + x[i];
    for (int i = count - 1; i > 0; i--) z[i] ^= z[i - 1];
    for (int i = 0; i + 1 < count; i += 2) z[i] += z[i + 1];
    EACH(i) if (x[i] & 1) y[i] += i;
    EACH(i) z[x[i] % n]++;
}
