/* Exponents, remainders and the fused multiply-add. They work on integers, and round once at most. */

OUT_OF_LINE real assemble(word sign, uint64_t significand, int exponent) {
    return from_bits(sign | (word)pack(significand, exponent, FORMAT));
}

INLINE Unpacked parts_of(real x) { return unpack(magnitude_bits(x), FORMAT); }
INLINE int exponent_of(real x) { return (int)(normalised_bits(magnitude(x)) >> FRACTION_BITS) - BIAS; }

real NAME(ldexp)(real x, int exponent) {
    if (!is_finite_nonzero(x)) return x;
    const int enough = 4 * BIAS;
    Unpacked parts = parts_of(x);
    exponent = exponent > enough ? enough : exponent < -enough ? -enough : exponent;
    return assemble(sign_of(x), parts.significand, parts.exponent + exponent);
}

real NAME(scalbn)(real x, int exponent) { return NAME(ldexp)(x, exponent); }
real NAME(scalbln)(real x, long exponent) { return NAME(ldexp)(x, exponent); }

real NAME(frexp)(real x, int *exponent) {
    word fraction = normalised_bits(magnitude(x)) & FRACTION_MASK;
    *exponent = is_finite_nonzero(x) ? exponent_of(x) + 1 : 0;
    return select(is_finite_nonzero(x), from_bits(sign_of(x) | bits_of(HALF) | fraction), x);
}

int NAME(ilogb)(real x) {
    return is_finite_nonzero(x) ? exponent_of(x)
           : is_infinite(x)     ? INT32_MAX
           : is_nan(x)          ? FP_ILOGBNAN
                                : FP_ILOGB0;
}

real NAME(logb)(real x) {
    return CHOOSE(is_finite_nonzero(x), (real)exponent_of(x), select(x == 0, -INFINITY, magnitude(x)));
}

real NAME(nextafter)(real x, real y) {
    if (is_nan(x) || is_nan(y)) return x + y;
    if (x == y) return y;
    if (x == 0) return from_bits(sign_of(y) | 1);
    return from_bits((x < y) == (x > 0) ? bits_of(x) + 1 : bits_of(x) - 1);
}

/* |x| modulo |y| for a finite x and a y that is neither 0 nor NaN, and the quotient's low bits. */
static real long_division(real x, real y, uint32_t *quotient) {
    *quotient = 0;
    if (magnitude_bits(x) < magnitude_bits(y)) return magnitude(x);
    Unpacked a = parts_of(x);
    Unpacked b = parts_of(y);
    word rest = a.significand;
    word divisor = b.significand;
    uint32_t digits = 0;
    for (int steps = a.exponent - b.exponent;; steps--, rest <<= 1, digits <<= 1) {
        if (rest >= divisor) {
            rest -= divisor;
            digits++;
        }
        if (!steps) break;
    }
    *quotient = digits;
    return assemble(0, rest, b.exponent);
}

INLINE int has_no_remainder(real x, real y) { return !is_finite(x) || is_nan(y) || !magnitude_bits(y); }

real NAME(fmod)(real x, real y) {
    uint32_t quotient;
    return has_no_remainder(x, y) ? NAN : flip_sign(long_division(x, y, &quotient), sign_of(x));
}

real NAME(remquo)(real x, real y, int *low_bits) {
    *low_bits = 0;
    if (has_no_remainder(x, y)) return NAN;
    uint32_t quotient;
    real rest = long_division(x, y, &quotient);
    real excess = magnitude(y) - rest;
    if (rest > excess || (rest == excess && quotient & 1)) {
        rest = -excess;
        quotient++;
    }
    quotient &= INT32_MAX;
    *low_bits = sign_of(x) != sign_of(y) ? -quotient : quotient;
    return flip_sign(rest, sign_of(x));
}

real NAME(remainder)(real x, real y) {
    int low_bits;
    return NAME(remquo)(x, y, &low_bits);
}

INLINE Uint128 shift_wide_sticky(Uint128 x, int count) {
    if (count >= 64) return (Uint128){0, shift_right_sticky(x.high, count - 64) | (x.low != 0)};
    return (Uint128){x.high >> count, x.high << 1 << (63 - count) | shift_right_sticky(x.low, count)};
}

INLINE Uint128 negate_wide(Uint128 x) { return (Uint128){~x.high + !x.low, -x.low}; }

real NAME(fma)(real x, real y, real z) {
    if (!is_finite_nonzero(x) || !is_finite_nonzero(y)) return x * y + z;
    if (!is_finite(z)) return z;
    if (!magnitude_bits(z)) return x * y;

    /* Both terms as 128-bit integers that leave room for a carry and a sign. */
    const int shift = 62 - FRACTION_BITS;
    Unpacked a = parts_of(x);
    Unpacked b = parts_of(y);
    Unpacked c = parts_of(z);
    Uint128 product = multiply_wide(a.significand << shift, b.significand << shift);
    Uint128 addend = {c.significand << (shift - 1), 0};
    int exponent = a.exponent + b.exponent - 2 * shift;
    int gap = c.exponent - (shift + 63) - exponent;
    if (gap > 0) {
        product = shift_wide_sticky(product, gap);
        exponent += gap;
    } else {
        addend = shift_wide_sticky(addend, -gap);
    }

    word sign = sign_of(x) ^ sign_of(y);
    if (sign != sign_of(z)) addend = negate_wide(addend);
    Uint128 sum = {product.high + addend.high, product.low + addend.low};
    sum.high += sum.low < addend.low;
    if (sum.high >> 63) {
        sum = negate_wide(sum);
        sign ^= SIGN_BIT;
    }
    if (!sum.high) return sum.low ? assemble(sign, sum.low, exponent) : 0;
    int excess = 64 - leading_zeros(sum.high);
    return assemble(sign, shift_wide_sticky(sum, excess).low, exponent + excess);
}
