/* IEEE 754 double arithmetic in integers, under the names that LLVM calls. Rounding is to nearest even. */
#include "bits.h"

#define SIGN (1ull << 63)
#define INFINITE 0x7ff0000000000000ull
#define QUIET_NAN 0x7ff8000000000000ull

/* Given a plain test of a double's bits, LLVM would make a comparison of doubles out of it,
 * which is a call back into this file. So the tests here look at the two words apart. */
INLINE uint32_t top_word(uint64_t x) { return (uint32_t)(x >> 32) & 0x7fffffff; }
INLINE uint32_t condensed(uint64_t x) { return top_word(x) | ((uint32_t)x != 0); }
INLINE int is_zero(uint64_t x) { return !(top_word(x) | (uint32_t)x); }
INLINE int is_finite(uint64_t x) { return top_word(x) < INFINITE >> 32; }
INLINE int is_nan(uint64_t x) { return condensed(x) > INFINITE >> 32; }

OUT_OF_LINE uint64_t rounded(uint64_t significand, int exponent) {
    return pack(significand, exponent, BINARY64);
}

OUT_OF_LINE uint64_t add(uint64_t a, uint64_t b) {
    if ((a & ~SIGN) < (b & ~SIGN)) {
        uint64_t smaller = a;
        a = b;
        b = smaller;
    }
    if (RARELY(!is_finite(a))) return is_nan(a) || (a ^ b) == SIGN ? a | QUIET_NAN : a;
    if (is_zero(b)) return is_zero(a) ? a & b : a;
    Unpacked x = unpack(a & ~SIGN, BINARY64);
    Unpacked y = unpack(b & ~SIGN, BINARY64);
    uint64_t larger = x.significand << 10;
    uint64_t aligned = shift_right_sticky(y.significand << 10, x.exponent - y.exponent);
    uint64_t sum = (a ^ b) & SIGN ? larger - aligned : larger + aligned;
    return sum ? (a & SIGN) | rounded(sum, x.exponent - 10) : 0;
}

double __adddf3(double a, double b) { return double_from_bits(add(double_bits(a), double_bits(b))); }
double __subdf3(double a, double b) { return double_from_bits(add(double_bits(a), double_bits(b) ^ SIGN)); }

INLINE uint64_t multiply(uint64_t a, uint64_t b) {
    int has_zero = is_zero(a) || is_zero(b);
    if (RARELY(!is_finite(a) || !is_finite(b)))
        return has_zero || is_nan(a) || is_nan(b) ? QUIET_NAN : INFINITE;
    if (has_zero) return 0;
    Unpacked x = unpack(a & ~SIGN, BINARY64);
    Unpacked y = unpack(b & ~SIGN, BINARY64);
    Uint128 product = multiply_wide(x.significand << 11, y.significand);
    return rounded(product.high << 11 | product.low >> 53 | (product.low << 11 != 0),
                   x.exponent + y.exponent + 42);
}

double __muldf3(double a, double b) {
    uint64_t x = double_bits(a);
    uint64_t y = double_bits(b);
    return double_from_bits(((x ^ y) & SIGN) | multiply(x, y));
}

INLINE uint64_t divide(uint64_t a, uint64_t b) {
    if (RARELY(!is_finite(a))) return is_nan(a) || !is_finite(b) ? QUIET_NAN : INFINITE;
    if (RARELY(!is_finite(b))) return is_nan(b) ? QUIET_NAN : 0;
    if (RARELY(is_zero(b))) return is_zero(a) ? QUIET_NAN : INFINITE;
    if (is_zero(a)) return 0;
    Unpacked x = unpack(a & ~SIGN, BINARY64);
    Unpacked y = unpack(b & ~SIGN, BINARY64);
    /* Long division, 14 bits a step. No digit is too large, and the rest stays below twice the divisor. */
    uint64_t rest = x.significand;
    uint64_t quotient = 0;
    uint32_t divisor_top = (uint32_t)(y.significand >> 36) + 1;
    for (int step = 0; step < 4; step++) {
        uint32_t digit = (uint32_t)(rest >> 22) / divisor_top;
        rest = (rest << 14) - digit * y.significand;
        quotient = (quotient << 14) + digit;
    }
    if (rest >= y.significand) {
        rest -= y.significand;
        quotient++;
    }
    return rounded(quotient | (rest != 0), x.exponent - y.exponent - 56);
}

double __divdf3(double a, double b) {
    uint64_t x = double_bits(a);
    uint64_t y = double_bits(b);
    return double_from_bits(((x ^ y) & SIGN) | divide(x, y));
}

/* An integer with the same order as the double, in which both zeros are 0. */
INLINE int64_t ordinal(uint64_t x) { return x & SIGN ? SIGN - x : x; }

OUT_OF_LINE int compare(uint64_t a, uint64_t b, int if_unordered) {
    if (is_nan(a) || is_nan(b)) return if_unordered;
    return ordinal(a) < ordinal(b) ? -1 : ordinal(a) != ordinal(b);
}

/* Each result stands to 0 as a stands to b. With a NaN, only "not equal" holds. */
int __eqdf2(double a, double b) { return compare(double_bits(a), double_bits(b), 1); }
int __nedf2(double a, double b) { return compare(double_bits(a), double_bits(b), 1); }
int __ltdf2(double a, double b) { return compare(double_bits(a), double_bits(b), 1); }
int __ledf2(double a, double b) { return compare(double_bits(a), double_bits(b), 1); }
int __gtdf2(double a, double b) { return compare(double_bits(a), double_bits(b), -1); }
int __gedf2(double a, double b) { return compare(double_bits(a), double_bits(b), -1); }
int __unorddf2(double a, double b) { return is_nan(double_bits(a)) || is_nan(double_bits(b)); }
