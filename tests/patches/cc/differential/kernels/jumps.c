// u8 -> i32
#include "operands.h"

KERNEL {
    IN(0, uint8_t, x); OUT(1, int, y);
    int count = bk_count(args, 0), at = 0, value = 0;
    if (x[0] & 1) goto twice; /* into the middle of the loop */
next:
    if (x[at] & 2) goto negate;
    if (x[at] & 4) goto keep;
    value += x[at];
twice:
    value = value * 2 % 10007;
    goto keep;
negate:
    do value = -value + 1; while (value % 3 == 0 && ++value < 0);
keep:
    y[at] = value;
    if (++at < count) goto next;
}
