// u64 u8 -> u64
#include "operands.h"

static uint64_t rotate(uint64_t x, unsigned count) { return x << (count & 63) | x >> (-count & 63); }

KERNEL {
    IN(0, uint64_t, x); IN(1, uint8_t, count); OUT(2, uint64_t, y);
    uint64_t state = 0x0123456789abcdefull;
    EACH(i) {
        state = rotate(state ^ x[i], count[i]) * 0xd1b54a32d192ed03ull;
        state += (uint64_t)((int64_t)state >> (count[i] & 63)) - (state < x[i]) + ((int64_t)state <= (int64_t)x[i]);
        y[i] = state ^ state >> 29;
    }
}
