/* What clang calls for the product and the quotient of complex numbers, and for __builtin_powi. */

/* An infinite operand as a direction: each part becomes 1 or 0, with its sign. */
INLINE real direction(real x) { return with_sign_of(is_infinite(x) ? 1 : 0, x); }
INLINE real zero_if_nan(real x) { return is_nan(x) ? with_sign_of(0, x) : x; }
INLINE complex_real complex_of(real x, real y) { return __builtin_complex(x, y); }

complex_real HELPER(__mul, c3)(real a, real b, real c, real d) {
    real x = a * c - b * d;
    real y = a * d + b * c;
    int left_infinite = is_infinite(a) || is_infinite(b);
    int right_infinite = is_infinite(c) || is_infinite(d);
    if (!is_nan(x) || !is_nan(y) || !(left_infinite || right_infinite)) return complex_of(x, y);
    a = left_infinite ? direction(a) : zero_if_nan(a);
    b = left_infinite ? direction(b) : zero_if_nan(b);
    c = right_infinite ? direction(c) : zero_if_nan(c);
    d = right_infinite ? direction(d) : zero_if_nan(d);
    return complex_of(INFINITY * (a * c - b * d), INFINITY * (a * d + b * c));
}

complex_real HELPER(__div, c3)(real a, real b, real c, real d) {
    if (c == 0 && d == 0) return complex_of(a / c, b / c);
    real factor = 1;
    int k = 0;
    if (is_infinite(c) || is_infinite(d)) {
        c = direction(c);
        d = direction(d);
        factor = 0;
    } else if (!is_nan(c) && !is_nan(d)) { /* scaled, so that the squares stay in range */
        k = exponent_of(NAME(fmax)(magnitude(c), magnitude(d)));
        c = NAME(ldexp)(c, -k);
        d = NAME(ldexp)(d, -k);
    }
    if (is_infinite(a) || is_infinite(b)) {
        a = direction(a);
        b = direction(b);
        factor *= INFINITY;
    }
    real norm = c * c + d * d;
    real x = (a * c + b * d) / norm;
    real y = (b * c - a * d) / norm;
    return complex_of(factor * NAME(ldexp)(x, -k), factor * NAME(ldexp)(y, -k));
}

real HELPER(__powi, f2)(real x, int exponent) {
    real result = 1;
    for (unsigned rest = exponent < 0 ? -(unsigned)exponent : (unsigned)exponent; rest; rest >>= 1, x *= x)
        if (rest & 1) result *= x;
    return exponent < 0 ? 1 / result : result;
}
