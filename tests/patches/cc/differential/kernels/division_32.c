// i32 i32 -> i32 u32
#include "operands.h"

KERNEL {
    IN(0, int, a); IN(1, int, b); OUT(2, int, y); OUT(3, unsigned, z);
    EACH(i) {
        int divisor = b[i] == 0 || b[i] == -1 ? 5 : b[i];
        unsigned u = a[i];
        y[i] = a[i] / divisor ^ a[i] % divisor ^ a[i] / 7 ^ a[i] % 16 ^ a[i] / -1000;
        z[i] = u / (unsigned)divisor + u % (unsigned)divisor * 3 + u / 7 + u % 0x80000001u;
    }
}
