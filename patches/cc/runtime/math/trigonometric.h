/* sin, cos and tan. The argument is reduced to [-pi/4, pi/4] and a count of quadrants. */
#include "pi_bits.h"

/* Below this, the count times each piece of QUADRANT is exact. */
#define SHORT_ANGLE BY_TYPE(6400, 1600000)

typedef struct {
    real rest;
    uint32_t quadrants;
} Angle;

SHARED Angle reduce_short(real a) {
    Nearest k = nearest_integer(a * TWO_OVER_PI);
    real exact = (a - k.value * QUADRANT_1) - k.value * QUADRANT_2;
    return (Angle){(exact - k.value * QUADRANT_3) - k.value * QUADRANT_4, k.integer};
}

/* Payne and Hanek's method. Of the digits of 2 / pi, the earlier ones add only whole turns and the later
 * ones too little to matter, so a window of 192 is multiplied by the significand, modulo 4. */
OUT_OF_LINE Angle reduce_long(real a) {
    enum { WORDS = 6 };
    if (!is_finite(a)) return (Angle){NAN, 0};
    Unpacked parts = parts_of(a);
    uint32_t low = parts.significand;
    uint32_t high = parts.significand >> 32;
    uint32_t previous = 0;
    uint32_t product[WORDS];
    uint64_t low_carry = 0;
    uint64_t high_carry = 0;
    int first_bit = parts.exponent + 62;
    int shift = first_bit % 32;
    const uint32_t *digits = TWO_OVER_PI_BITS + first_bit / 32;
#pragma nounroll
    for (int i = WORDS; i--;) {
        uint32_t window = digits[i] << shift | digits[i + 1] >> 1 >> (31 - shift);
        low_carry = (low_carry >> 32) + (uint64_t)window * low;
        high_carry = (high_carry >> 32) + (uint64_t)previous * high + (uint32_t)low_carry;
        product[i] = high_carry;
        previous = window;
    }

    /* The top two bits count quadrants, and the rest is a signed fraction of one. */
    uint32_t quadrants = (product[0] + (1u << 29)) >> 30;
    Uint128 fraction = {(uint64_t)product[0] << 34 | (uint64_t)product[1] << 2 | product[2] >> 30,
                        (uint64_t)product[2] << 34 | (uint64_t)product[3] << 2 | product[4] >> 30};
    word sign = fraction.high >> 63 ? SIGN_BIT : 0;
    if (sign) fraction = negate_wide(fraction);
    int zeros = leading_zeros(fraction.high | 1);
    uint64_t leading = fraction.high << zeros | fraction.low >> 1 >> (63 - zeros);
    return (Angle){assemble(sign, multiply_wide(leading, QUARTER_PI_BITS).high, -63 - zeros), quadrants};
}

INLINE real sin_near_zero(real r) { return r + r * (r * r) * sin_tail(r * r); }
INLINE real cos_near_zero(real r) { return 1 - r * r * (HALF - r * r * cos_tail(r * r)); }

SHARED real sine(Angle angle) {
    real result = CHOOSE(angle.quadrants & 1, cos_near_zero(angle.rest), sin_near_zero(angle.rest));
    return flip_sign(result, (word)(angle.quadrants >> 1) << (WORD_BITS - 1));
}

INLINE real cosine(Angle angle) { return sine((Angle){angle.rest, angle.quadrants + 1}); }

SHARED real tangent(Angle angle) {
    real r = angle.rest;
    real z = r * r;
    real result = r + r * z * tan_tail(z);
    return CHOOSE(angle.quadrants & 1, -1 / result, result);
}

/* The rare path is one call of a pure function from real to real, which leaves the rest free to vectorise. */
#define RARE_PATH OUT_OF_LINE __attribute__((cold, const))
RARE_PATH real long_sine(real a) { return sine(reduce_long(a)); }
RARE_PATH real long_cosine(real a) { return cosine(reduce_long(a)); }
RARE_PATH real long_tangent(real a) { return tangent(reduce_long(a)); }

real NAME(sin)(real x) {
    real a = magnitude(x);
    real result = sine(reduce_short(a));
    if (RARELY(a > SHORT_ANGLE)) result = long_sine(a);
    return flip_sign(result, sign_of(x));
}

real NAME(cos)(real x) {
    real a = magnitude(x);
    real result = cosine(reduce_short(a));
    if (RARELY(a > SHORT_ANGLE)) result = long_cosine(a);
    return result;
}

real NAME(tan)(real x) {
    real a = magnitude(x);
    real result = tangent(reduce_short(a));
    if (RARELY(a > SHORT_ANGLE)) result = long_tangent(a);
    return flip_sign(result, sign_of(x));
}

/* LLVM joins a sin and a cos of one argument into this. */
void NAME(sincos)(real x, real *sine_of_x, real *cosine_of_x) {
    *sine_of_x = NAME(sin)(x);
    *cosine_of_x = NAME(cos)(x);
}
