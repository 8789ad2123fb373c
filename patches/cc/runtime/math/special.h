/* The error and gamma functions. */

INLINE real erf_near_zero(real x) { return x + x * erf_tail(x * x); }

real NAME(erf)(real x) {
    real a = magnitude(x);
    real result = CHOOSE(a < 1, erf_near_zero(a), 1 - exp2_in_range(log2_erfc(at_most(a, BY_TYPE(4, 6)) - 1)));
    return flip_sign(result, sign_of(x));
}

real NAME(erfc)(real x) {
    real a = at_most(magnitude(x), BY_TYPE(10.5f, 27.5));
    real bell = exp_of_wide(wide_negate(wide_multiply(widen(a), widen(a))));
    real tail = (bell + bell * erfc_factor((a - 2) / (a + 2))) / (2 * a + 1);
    return CHOOSE(a < HALF, 1 - erf_near_zero(x), CHOOSE(x < 0, 2 - tail, tail));
}

/* In either order. */
static Wide wide_total(Wide a, Wide b) {
    return magnitude(a.high) < magnitude(b.high) ? wide_add(b, a) : wide_add(a, b);
}

OUT_OF_LINE Wide log_of_wide(Wide x) {
    real nearest = narrow(x);
    return wide_total(wide_log(nearest), widen(((x.high - nearest) + x.low) / nearest));
}

/* For x in [EPSILON / 4, 2^70]: Stirling's series, after gamma(x + 1) = x gamma(x) has moved x up to 8. */
OUT_OF_LINE Wide log_gamma_positive(real x) {
    Wide z = widen(x);
    Wide product = {1, 0};
    for (int step = 1; z.high < 8; step++) {
        product = wide_multiply(product, z);
        z = wide_total(widen(step), widen(x));
    }
    real inverse = 1 / narrow(z);
    Wide result = wide_add(wide_multiply(wide_add(z, widen(-HALF)), log_of_wide(z)), wide_negate(z));
    result = wide_add(result,
                      wide_sum(HALF_LOG_2PI_1, HALF_LOG_2PI_2 + inverse * stirling_tail(inverse * inverse)));
    return wide_total(result, wide_negate(log_of_wide(product)));
}

/* log |gamma(x)|, away from the poles. Below 0, gamma(x) gamma(-x) = -pi / (x sin(pi x)). */
static Wide log_gamma(real x) {
    real a = magnitude(x);
    Wide result = log_gamma_positive(a);
    if (x > 0) return result;
    real offset = magnitude(a - nearest_even(a));
    real wave = offset > HALF * HALF ? cos_near_zero(2 * HALF_PI * (HALF - offset))
                                     : sin_near_zero(2 * HALF_PI * offset);
    result = wide_total(result, log_of_wide(wide_multiply(widen(a), widen(wave))));
    return wide_total(WIDE_CONSTANT(LOG_PI), wide_negate(result));
}

real NAME(lgamma)(real x) {
    if (!is_finite(x)) return magnitude(x);
    if (x <= 0 && is_integer(x)) return INFINITY;
    if (x == 1 || x == 2) return 0;
    if (magnitude(x) < EPSILON / 4) return -NAME(log)(magnitude(x));
    if (magnitude(x - 1) <= HALF * HALF) return (x - 1) * lgamma_near_1(x - 1);
    if (magnitude(x - 2) <= HALF) return (x - 2) * lgamma_near_2(x - 2);
    return x > 0x1p70f ? x * (NAME(log)(x) - 1) : narrow(log_gamma(x));
}

real NAME(tgamma)(real x) {
    if (magnitude(x) < EPSILON / 4) return 1 / x;
    if (is_nan(x) || (x < 0 && is_integer(x))) return NAN;
    if (x > 200) return INFINITY;
    if (is_integer(x) && x <= BY_TYPE(14, 23)) { /* the factorials that the type holds exactly */
        real factorial = 1;
        while (--x > 1) factorial *= x;
        return factorial;
    }
    real result = exp_of_wide(log_gamma(x));
    return x < 0 && !is_odd(whole_part(-x)) ? -result : result;
}
