// u16 u16 -> u32
#include "operands.h"

static unsigned paths(unsigned steps) { return steps < 2 ? 1 : paths(steps - 1) + paths(steps - 2); }
static unsigned divisor(unsigned a, unsigned b) { return b ? divisor(b, a % b) : a; }
NOINLINE int is_odd(unsigned);
NOINLINE int is_even(unsigned v) { return v ? is_odd(v - 1) : 1; }
NOINLINE int is_odd(unsigned v) { return v ? is_even(v - 1) : 0; }

KERNEL {
    IN(0, uint16_t, a); IN(1, uint16_t, b); OUT(2, unsigned, y);
    EACH(i) y[i] = paths(a[i] % 9) << 20 | divisor(a[i], b[i]) << 1 | is_even(b[i] % 20);
}
