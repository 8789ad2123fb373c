/* The logarithms: an exponent plus a polynomial. */

/* (1 + excess) * 2^exponent, with 1 + excess in [sqrt(1/2), sqrt(2)) */
typedef struct {
    real excess;
    int32_t exponent;
} Logarithm;

INLINE Logarithm log_parts(word bits) {
    word offset = bits - bits_of(SQRT_HALF);
    real mantissa = from_bits((offset & FRACTION_MASK) + bits_of(SQRT_HALF));
    return (Logarithm){mantissa - 1, (signed_word)offset >> FRACTION_BITS};
}

/* `result`, unless x is outside the domain or at one of its ends. */
INLINE real log_or_special(real x, real result) {
    return CHOOSE(is_finite_positive(x), result, select(x == 0, -INFINITY, select(x < 0, NAN, x)));
}

SHARED real log_of_parts(Logarithm x) {
    real f = x.excess;
    real k = x.exponent;
    return k * LN2_1 + (f + (f * f * log_tail(f) + k * LN2_2));
}

real NAME(log)(real x) { return log_or_special(x, log_of_parts(log_parts(normalised_bits(x)))); }

SHARED real log_of_one_plus(real x) {
    real sum = 1 + x;
    real lost = x - (sum - 1);
    Logarithm parts = log_parts(bits_of(sum));
    parts.excess += lost * power_of_two(parts.exponent < 100 ? -parts.exponent : -100);
    return select(x == 0, x, log_or_special(sum, log_of_parts(parts)));
}

real NAME(log1p)(real x) { return log_of_one_plus(x); }

/* In the base where 2 and e have these logarithms. The two leading products are exact. */
SHARED real log_in_base(real x, Wide of_two, Wide of_e) {
    Logarithm parts = log_parts(normalised_bits(x));
    real f = parts.excess;
    real k = parts.exponent;
    Wide split = widen(f);
    real whole = k * of_two.high;
    real leading = split.high * of_e.high;
    real sum = whole + leading;
    real rest = (split.low + f * f * log_tail(f)) * narrow(of_e) + (split.high * of_e.low + k * of_two.low);
    return log_or_special(x, sum + (((whole - sum) + leading) + rest));
}

real NAME(log2)(real x) { return log_in_base(x, (Wide){1, 0}, WIDE_CONSTANT(LOG2_E)); }
real NAME(log10)(real x) { return log_in_base(x, WIDE_CONSTANT(LOG10_2), WIDE_CONSTANT(LOG10_E)); }

/* For a finite positive x, with the digits to spare that exp(y log x) needs.
 * log(1 + f) = 2 atanh(s) = 2 s + s^3 (2/3 + ...), where s = f / (2 + f). */
SHARED Wide wide_log(real x) {
    Logarithm parts = log_parts(normalised_bits(x));
    real f = parts.excess;
    real k = parts.exponent;
    real inverse = reciprocal(2 + f);
    Wide divisor = wide_sum(2, f);
    Wide s = {leading_half(f * inverse), 0};
    s.low = ((f - s.high * divisor.high) - s.high * divisor.low) * inverse;

    Wide square = wide_multiply(s, s);
    real z = narrow(square);
    Wide series = wide_sum(TWO_THIRDS_1, TWO_THIRDS_2 + z * wide_log_tail(z));
    Wide tail = wide_multiply(wide_multiply(s, square), series);
    Wide of_mantissa = wide_add((Wide){2 * s.high, 2 * s.low}, tail);
    return wide_add((Wide){k * LN2_1, k * LN2_2}, of_mantissa);
}
