/* The hyperbolic functions and their inverses. */

/* exp(a) / 2, which is finite a little beyond where exp(a) is. */
INLINE real half_exp(real a) {
    Exponential e = exp_parts(at_most(a, EXP_LIMIT));
    return scale(1 + e.excess, e.exponent - 1u);
}

real NAME(sinh)(real x) {
    real a = magnitude(x);
    real z = a * a;
    real half = half_exp(a);
    return flip_sign(CHOOSE(a < 1, a + a * z * sinh_tail(z), half - HALF * HALF / half), sign_of(x));
}

real NAME(cosh)(real x) {
    real half = half_exp(magnitude(x));
    return half + HALF * HALF / half;
}

/* m / (m + 2), where m = expm1(2 |x|). The divider works beside the vector unit, so dividing costs little. */
real NAME(tanh)(real x) {
    real twice = 2 * at_most(magnitude(x), BY_TYPE(10, 20));
    Nearest k = nearest_integer(twice * LOG2_E);
    /* One product reduces well enough: where it rounds, the quotient hardly depends on m. */
    Exponential e = exp_of_reduced(twice - k.value * LN2, k.integer);
    real power = power_of_two(e.exponent);
    real m = power * e.excess + (power - 1);
    return flip_sign(m / (m + 2), sign_of(x));
}

/* From here up, sqrt(x^2 +- 1) rounds to x, and both inverses are log(2 x). */
#define HYPERBOLA_IS_STRAIGHT 0x1p28f

real NAME(asinh)(real x) {
    real a = magnitude(x);
    real z = a * a;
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
    real a = magnitude(x);
    real excess = 2 * (a + a * a / (1 - a));
    return select(a > 1, NAN, flip_sign(HALF * log_of_one_plus(excess), sign_of(x)));
}
