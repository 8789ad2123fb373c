/* The hyperbolic functions and their inverses. */

/* exp(a) / 2, which is finite a little beyond where exp(a) is. */
INLINE real half_exp(real a) {
    Exponential e = exp_parts(at_most(a, EXP_LIMIT));
    return scale(1 + e.excess, e.exponent - 1u);
}

real NAME(sinh)(real x) {
    real a = magnitude(x), z = a * a, half = half_exp(a);
    return flip_sign(CHOOSE(a < 1, a + a * z * sinh_tail(z), half - HALF * HALF / half), sign_of(x));
}

real NAME(cosh)(real x) {
    real half = half_exp(magnitude(x));
    return half + HALF * HALF / half;
}

/* 1 - 2 e / (1 + e), where e = exp(-2 a). e is small, so a polynomial stands in for the division. */
INLINE real tanh_near_one(real a) {
    real e = exp_in_range(-2 * at_most(a, 20));
    return 1 - e * tanh_gap(e);
}

real NAME(tanh)(real x) {
    real a = magnitude(x), z = a * a;
    return flip_sign(CHOOSE(a < 0.625f, a + a * z * tanh_tail(z), tanh_near_one(a)), sign_of(x));
}

/* From here up, sqrt(x^2 +- 1) rounds to x, and both inverses are log(2 x). */
#define HYPERBOLA_IS_STRAIGHT 0x1p28f

real NAME(asinh)(real x) {
    real a = magnitude(x), z = a * a;
    int straight = a > HYPERBOLA_IS_STRAIGHT;
    real result = log_of_one_plus(CHOOSE(straight, a - 1, a + z / (1 + square_root(1 + z))));
    return flip_sign(CHOOSE(straight, result + LN2, result), sign_of(x));
}

real NAME(acosh)(real x) {
    real t = x - 1;
    int straight = x > HYPERBOLA_IS_STRAIGHT;
    real result = log_of_one_plus(CHOOSE(straight, t, t + square_root(2 * t + t * t)));
    return select(x < 1, NAN, CHOOSE(straight, result + LN2, result));
}

real NAME(atanh)(real x) {
    /* (1 + a) / (1 - a) - 1, with its leading term exact. */
    real a = magnitude(x), excess = 2 * (a + a * a / (1 - a));
    return select(a > 1, NAN, flip_sign(HALF * log_of_one_plus(excess), sign_of(x)));
}
