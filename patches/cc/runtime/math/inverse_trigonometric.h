/* asin, acos, atan and atan2. */

/* quadrants * pi / 2 - angle, for 1 or 2 quadrants */
INLINE real back_from(real quadrants, real angle) {
    return quadrants * HALF_PI_1 - (angle - quadrants * HALF_PI_2);
}

/* asin(a) up to 1/2. Beyond, acos(a) / 2, which is asin(sqrt((1 - a) / 2)). */
SHARED real small_arc(real a) {
    real z = CHOOSE(a > HALF, HALF - HALF * a, a * a);
    real s = CHOOSE(a > HALF, square_root(z), a);
    return s + s * z * asin_tail(z);
}

real NAME(asin)(real x) {
    real a = magnitude(x);
    real arc = small_arc(a);
    return flip_sign(CHOOSE(a > HALF, back_from(1, 2 * arc), arc), sign_of(x));
}

real NAME(acos)(real x) {
    real a = magnitude(x);
    real arc = small_arc(a);
    real near_an_end = CHOOSE(x < 0, back_from(2, 2 * arc), 2 * arc);
    return CHOOSE(a > HALF, near_an_end, back_from(1, flip_sign(arc, sign_of(x))));
}

/* The angle of a slope in [0, 1], measured from the vertical if `steep`. */
SHARED real slope_angle(real slope, int steep) {
    real z = slope * slope;
    real angle = slope + slope * z * atan_tail(z);
    return CHOOSE(steep, back_from(1, angle), angle);
}

real NAME(atan)(real x) {
    real a = magnitude(x);
    return flip_sign(slope_angle(CHOOSE(a > 1, reciprocal(at_most(a, 0x1p70f)), a), a > 1), sign_of(x));
}

real NAME(atan2)(real y, real x) {
    real run = magnitude(x);
    real rise = magnitude(y);
    int steep = rise > run;
    /* Two zeros lie on the axis, and two infinities on the diagonal. The sum is also 0 for two subnormals
     * on a chip that flushes them, where the quotient would be 0 / 0. */
    real slope = CHOOSE(rise == run, 1, select(steep, run, rise) / select(steep, rise, run));
    slope = select(rise + run == 0, 0, slope);
    real angle = slope_angle(slope, steep);
    return flip_sign(CHOOSE(sign_of(x) != 0, back_from(2, angle), angle), sign_of(y));
}
