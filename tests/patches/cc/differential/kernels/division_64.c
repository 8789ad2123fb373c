// i64 i64 -> i64 u64
#include "operands.h"

KERNEL {
    IN(0, int64_t, a); IN(1, int64_t, b); OUT(2, int64_t, y); OUT(3, uint64_t, z);
    EACH(i) {
        int64_t divisor = b[i] == 0 || b[i] == -1 ? 1ll << 40 : b[i];
        uint64_t u = a[i];
        y[i] = a[i] / divisor ^ a[i] % divisor ^ a[i] / 10 ^ a[i] % 4096;
        z[i] = u / (uint64_t)divisor + u % (uint64_t)divisor * 5 + u % 1000000007 + u / 3;
    }
}
