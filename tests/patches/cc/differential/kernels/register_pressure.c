// u32 -> u32
/* Forty values stay live across a call, and rotate through each other's registers. */
#include "operands.h"

#define TEN(f, k) f(k##0) f(k##1) f(k##2) f(k##3) f(k##4) f(k##5) f(k##6) f(k##7) f(k##8) f(k##9)
#define ALL(f) TEN(f, 1) TEN(f, 2) TEN(f, 3) TEN(f, 4)
#define DECLARE(k) unsigned v##k = x[0] * k;
#define ROTATE(k) { unsigned old = v##k; v##k = k % 3 ? carry : carry * k + x[i]; carry = old; }
#define FOLD(k) sum = sum * 5 + v##k;

NOINLINE unsigned scramble(unsigned v) { return v * v ^ v >> 7; }

KERNEL {
    IN(0, unsigned, x); OUT(1, unsigned, y);
    ALL(DECLARE)
    EACH(i) {
        unsigned carry = scramble(v49 + x[i]), sum = 0;
        ALL(ROTATE)
        ALL(FOLD)
        y[i] = sum;
    }
}
