/* exp, exp2 and expm1: a power of two times a polynomial. */

/* Past this, exp has long overflowed or underflowed. */
#define EXP_LIMIT BY_TYPE(120, 800)

INLINE real clamp(real x, real limit) { return at_least(at_most(x, limit), -limit); }

/* x * 2^exponent in two steps, so that the result may be subnormal or infinite. */
INLINE real scale(real x, int32_t exponent) {
    word both_fields = (word)exponent + 2 * BIAS;
    word first_field = both_fields / 2;
    return x * from_bits(first_field << FRACTION_BITS) * from_bits((both_fields - first_field) << FRACTION_BITS);
}

/* (1 + excess) * 2^exponent */
typedef struct {
    real excess;
    int32_t exponent;
} Exponential;

INLINE Exponential exp_of_reduced(real r, int32_t exponent) {
    return (Exponential){r + r * r * exp_tail(r), exponent};
}

/* For |x| up to EXP_LIMIT. */
SHARED Exponential exp_parts(real x) {
    Nearest k = nearest_integer(x * LOG2_E);
    /* `high` is exact, so only the small terms see the rounding of r. */
    real high = x - k.value * LN2_1;
    real low = k.value * LN2_2;
    real r = high - low;
    return (Exponential){high + (r * r * exp_tail(r) - low), k.integer};
}

/* For a result that is a normal number. */
INLINE real exp2_in_range(real x) {
    Nearest k = nearest_integer(x);
    real r = x - k.value;
    return (1 + r * exp2_tail(r)) * power_of_two(k.integer);
}

SHARED real exp_of_wide(Wide x) {
    real high = clamp(x.high, EXP_LIMIT);
    real low = select(high == x.high, x.low, 0);
    Nearest k = nearest_integer((high + low) * LOG2_E);
    Exponential e = exp_of_reduced((high - k.value * LN2_1) + (low - k.value * LN2_2), k.integer);
    return scale(1 + e.excess, e.exponent);
}

real NAME(exp)(real x) {
    Exponential e = exp_parts(clamp(x, EXP_LIMIT));
    return scale(1 + e.excess, e.exponent);
}

real NAME(exp2)(real x) {
    x = clamp(x, 3 * EXP_LIMIT / 2);
    Nearest k = nearest_integer(x);
    real r = x - k.value;
    return scale(1 + r * exp2_tail(r), k.integer);
}

real NAME(expm1)(real x) {
    Exponential e = exp_parts(at_least(at_most(x, BY_TYPE(89, 710)), -40));
    /* Half of the result first, since 2^exponent itself may be out of range. */
    real half_scale = power_of_two(e.exponent - 1u);
    return CHOOSE(magnitude(x) < EPSILON / 4, x, 2 * (half_scale * e.excess + (half_scale - HALF)));
}
