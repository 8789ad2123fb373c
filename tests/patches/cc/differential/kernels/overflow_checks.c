// i32 i32 i64 i64 -> u32 u64
#include "operands.h"

#define TRY(operation, type, a, b)                                         \
    do {                                                                   \
        type result;                                                       \
        flags = flags * 2 + __builtin_##operation##_overflow((type)a, (type)b, &result); \
        total = total * 3 + result;                                        \
    } while (0)
#define TRY_ALL(type, a, b) TRY(add, type, a, b); TRY(sub, type, a, b); TRY(mul, type, a, b)

KERNEL {
    IN(0, int, a); IN(1, int, b); IN(2, int64_t, c); IN(3, int64_t, d); OUT(4, uint32_t, y); OUT(5, uint64_t, z);
    EACH(i) {
        uint32_t flags = 0;
        uint64_t total = 0;
        TRY_ALL(int16_t, a[i], b[i]);
        TRY_ALL(int32_t, a[i], b[i]);
        TRY_ALL(uint32_t, a[i], b[i]);
        TRY_ALL(int64_t, c[i], d[i]);
        TRY_ALL(uint64_t, c[i], d[i]);
        y[i] = flags, z[i] = total;
    }
}
