/* 64-bit division, under the names that LLVM calls, and the integer functions of <stdlib.h>. */
#include "bits.h"
#include "include/stdlib.h"

INLINE int bit_length(uint64_t x) { return 64 - leading_zeros(x); }
INLINE int larger(int a, int b) { return a > b ? a : b; }
INLINE uint64_t negated_if(int condition, uint64_t x) { return condition ? -x : x; }

/* Each step takes about 15 bits of the quotient from one 32-bit division, and never takes too much.
 * Division by 0 is undefined in C; here it ends, with all bits set. */
uint64_t __udivdi3(uint64_t rest, uint64_t divisor) {
    if (RARELY(!divisor)) return UINT64_MAX;
    if (!((rest | divisor) >> 32)) return (uint32_t)rest / (uint32_t)divisor;
    int divisor_shift = larger(bit_length(divisor) - 16, 0);
    uint32_t divisor_top = (uint32_t)(divisor >> divisor_shift) + (divisor_shift > 0);
    uint64_t quotient = 0;
    while (rest >= divisor) {
        int shift = larger(bit_length(rest) - 32, divisor_shift);
        uint32_t digit = (uint32_t)(rest >> shift) / divisor_top;
        uint64_t part = (uint64_t)(digit ? digit : 1) << (shift - divisor_shift);
        rest -= part * divisor;
        quotient += part;
    }
    return quotient;
}

uint64_t __umoddi3(uint64_t a, uint64_t b) { return a - __udivdi3(a, b) * b; }

int64_t __divdi3(int64_t a, int64_t b) {
    return negated_if((a ^ b) < 0, __udivdi3(negated_if(a < 0, a), negated_if(b < 0, b)));
}

int64_t __moddi3(int64_t a, int64_t b) { return (uint64_t)a - (uint64_t)__divdi3(a, b) * (uint64_t)b; }

int abs(int x) { return x < 0 ? -(unsigned)x : (unsigned)x; }
long labs(long x) { return abs(x); }
long long llabs(long long x) { return negated_if(x < 0, x); }
div_t div(int a, int b) { return (div_t){a / b, a % b}; }
ldiv_t ldiv(long a, long b) { return (ldiv_t){a / b, a % b}; }
lldiv_t lldiv(long long a, long long b) { return (lldiv_t){__divdi3(a, b), __moddi3(a, b)}; }
