// u32 u64 -> u32 u64
#include "operands.h"

KERNEL {
    IN(0, uint32_t, a); IN(1, uint64_t, b); OUT(2, uint32_t, y); OUT(3, uint64_t, z);
    EACH(i) {
        uint32_t v = a[i];
        uint64_t w = b[i];
        y[i] = __builtin_bswap32(v) + (v ? __builtin_clz(v) << 8 | __builtin_ctz(v) : 77) + __builtin_popcount(v) * 9
               + __builtin_parity(v) + __builtin_ffs(v) * 31 + __builtin_bitreverse32(v) + __builtin_bswap16(v);
        z[i] = __builtin_bswap64(w) + (w ? __builtin_clzll(w) << 8 | __builtin_ctzll(w) : 99) + __builtin_popcountll(w);
    }
}
