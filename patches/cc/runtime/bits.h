/* Integer views of IEEE 754 numbers. Nothing here does floating-point arithmetic. */
#ifndef BLOBKIT_RUNTIME_BITS_H
#define BLOBKIT_RUNTIME_BITS_H

#include <stdint.h>

#define INLINE static inline __attribute__((always_inline, unused))
#define OUT_OF_LINE static __attribute__((noinline, unused))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

INLINE uint32_t float_bits(float x) { return __builtin_bit_cast(uint32_t, x); }
INLINE uint64_t double_bits(double x) { return __builtin_bit_cast(uint64_t, x); }
INLINE float float_from_bits(uint32_t bits) { return __builtin_bit_cast(float, bits); }
INLINE double double_from_bits(uint64_t bits) { return __builtin_bit_cast(double, bits); }

/* Of a value that is not 0. */
INLINE int leading_zeros(uint64_t x) {
    uint32_t high = x >> 32;
    return high ? __builtin_clz(high) : 32 + __builtin_clz((uint32_t)x);
}

/* Shift right by any count. Bit 0 is set if a set bit was lost, which is all that rounding needs. */
INLINE uint64_t shift_right_sticky(uint64_t x, int count) {
    if (count > 63) return x != 0;
    uint64_t kept = x >> count;
    return kept | (kept << count != x);
}

typedef struct {
    uint64_t high, low;
} Uint128;

INLINE Uint128 multiply_wide(uint64_t a, uint64_t b) {
    uint64_t a0 = (uint32_t)a;
    uint64_t a1 = a >> 32;
    uint64_t b0 = (uint32_t)b;
    uint64_t b1 = b >> 32;
    uint64_t low = a0 * b0;
    uint64_t first = a1 * b0 + (low >> 32);
    uint64_t second = a0 * b1 + (uint32_t)first;
    return (Uint128){a1 * b1 + (first >> 32) + (second >> 32), second << 32 | (uint32_t)low};
}

/* A format is given by the last two arguments of the functions below. */
#define BINARY16 10, 15
#define BINARY32 23, 127
#define BINARY64 52, 1023

/* significand * 2^exponent */
typedef struct {
    uint64_t significand;
    int exponent;
} Unpacked;

/* A finite magnitude that is not 0, with its leading bit moved to bit `fraction_bits`. */
INLINE Unpacked unpack(uint64_t magnitude, int fraction_bits, int bias) {
    uint64_t unit = 1ull << fraction_bits;
    int field = magnitude >> fraction_bits;
    if (RARELY(!field)) {
        int shift = leading_zeros(magnitude) - (63 - fraction_bits);
        return (Unpacked){magnitude << shift, 1 - shift - bias - fraction_bits};
    }
    return (Unpacked){(magnitude & (unit - 1)) | unit, field - bias - fraction_bits};
}

/* The magnitude nearest to significand * 2^exponent, ties to even. It may be subnormal or infinite. */
INLINE uint64_t pack(uint64_t significand, int exponent, int fraction_bits, int bias) {
    if (!significand) return 0;
    int shift = leading_zeros(significand);
    int field = exponent + 63 - shift + bias;
    if (RARELY(field > 2 * bias)) return (uint64_t)(2 * bias + 1) << fraction_bits;
    significand <<= shift;
    if (RARELY(field < 1)) {
        significand = shift_right_sticky(significand, 1 - field);
        field = 1;
    }
    uint64_t kept = significand >> (63 - fraction_bits);
    uint64_t lost = significand << (fraction_bits + 1);
    const uint64_t half = 1ull << 63;
    int rounds_up = (lost | (kept & 1)) > half; /* an odd last bit breaks a tie */
    kept += rounds_up;
    /* The leading bit, and a carry out of the rounding, add to the exponent field. */
    return ((uint64_t)(field - 1) << fraction_bits) + kept;
}

#endif
