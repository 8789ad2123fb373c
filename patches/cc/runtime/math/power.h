/* pow, as exp(y log |x|) with a wide exponent. */

INLINE int is_integer(real x) { return nearest_even(magnitude(x)) == magnitude(x); }
INLINE int is_odd(real x) { return is_integer(x) & !is_integer(HALF * x); }

real NAME(pow)(real x, real y) {
    real base = magnitude(x);
    /* With a y this large, every base but 1 overflows or underflows. */
    Wide exponent = wide_multiply(widen(clamp(y, 0x1p70f)), wide_log(base));
    real at_an_end = select((base == 0) == (y < 0), INFINITY, 0);
    real result = CHOOSE(is_finite_positive(base), exp_of_wide(exponent), at_an_end);
    result = flip_sign(result, is_odd(y) ? sign_of(x) : 0);
    int undefined = is_nan(x) | is_nan(y) | (is_finite_positive(-x) & !is_integer(y));
    return select((x == 1) | (y == 0), 1, select(undefined, NAN, result));
}
