/* Signs, extremes and rounding to integers. All are exact. */

real NAME(fabs)(real x) { return magnitude(x); }
real NAME(copysign)(real x, real y) { return with_sign_of(x, y); }
real NAME(nan)(const char *payload __attribute__((unused))) { return NAN; }
real NAME(fdim)(real x, real y) { return CHOOSE(x <= y, 0, x - y); }

/* A NaN loses to a number, and -0 is below +0. */
real NAME(fmax)(real x, real y) {
    return select(x == y, from_bits(bits_of(x) & bits_of(y)), select((x > y) | (y != y), x, y));
}

real NAME(fmin)(real x, real y) {
    return select(x == y, from_bits(bits_of(x) | bits_of(y)), select((x < y) | (y != y), x, y));
}

/* These two take a magnitude. */
INLINE real nearest_even(real a) { return CHOOSE(a < ALL_INTEGERS, (a + ALL_INTEGERS) - ALL_INTEGERS, a); }

INLINE real whole_part(real a) {
    real nearest = nearest_even(a);
    return CHOOSE(nearest > a, nearest - 1, nearest);
}

INLINE real signed_nearest(real x) { return flip_sign(nearest_even(magnitude(x)), sign_of(x)); }

real NAME(rint)(real x) { return signed_nearest(x); }
real NAME(nearbyint)(real x) { return signed_nearest(x); }
real NAME(trunc)(real x) { return flip_sign(whole_part(magnitude(x)), sign_of(x)); }

real NAME(floor)(real x) {
    real nearest = signed_nearest(x);
    return CHOOSE(nearest > x, nearest - 1, nearest);
}

real NAME(ceil)(real x) {
    real nearest = signed_nearest(x);
    return CHOOSE(nearest < x, with_sign_of(nearest + 1, x), nearest);
}

real NAME(round)(real x) {
    real a = magnitude(x);
    real nearest = nearest_even(a);
    return flip_sign(CHOOSE(a - nearest == HALF, nearest + 1, nearest), sign_of(x));
}

long NAME(lrint)(real x) { return NAME(rint)(x); }
long NAME(lround)(real x) { return NAME(round)(x); }
long long NAME(llrint)(real x) { return NAME(rint)(x); }
long long NAME(llround)(real x) { return NAME(round)(x); }

real NAME(modf)(real x, real *whole) {
    *whole = NAME(trunc)(x);
    return with_sign_of(CHOOSE(is_infinite(x), 0, x - *whole), x);
}
