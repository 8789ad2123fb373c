/* sqrt, which is correctly rounded, cbrt and hypot. */

/* Within an ULP, for m in [1, 4). */
INLINE real approximate_root(real m) {
    /* Bits are nearly a logarithm, so halving and negating them gives 1 / sqrt(m) within 4 %. */
    real inverse = from_bits(3 * (bits_of(1) / 2) - UNIT_BIT / 15 - bits_of(m) / 2);
    real half_m = HALF * m;
    for (int step = 0; step < BY_TYPE(2, 3); step++) inverse *= 3 * HALF - half_m * inverse * inverse;
    real root = m * inverse;
    return root + HALF * inverse * (m - root * root);
}

SHARED real square_root(real x) {
    /* x = m * 4^k */
    word offset = normalised_bits(x) - bits_of(1);
    word reduced = offset & (2 * UNIT_BIT - 1);
    word scale = (signed_word)(offset - reduced) >> 1;
    real m = from_bits(reduced + bits_of(1));
    /* In units of the last place, m - root^2 is small, so the low word of each term is enough. */
    word root = (signed_word)(approximate_root(m) * ALL_INTEGERS);
    signed_word rest = ((word)(signed_word)(m * ALL_INTEGERS) << FRACTION_BITS) - root * root;
    root += (rest > (signed_word)root) - (rest <= -(signed_word)root);
    real result = from_bits(root + (bits_of(1) - UNIT_BIT) + scale);
    return select(is_finite_positive(x), result, select(x < 0, NAN, x));
}

real NAME(sqrt)(real x) { return square_root(x); }

real NAME(cbrt)(real x) {
    /* |x| = m * 8^k. The offset keeps the dividend positive, and the multiplication divides by 3. */
    signed_word bits = normalised_bits(magnitude(x));
    int k = (((int)(bits >> FRACTION_BITS) - BIAS + 3 * 400) * 21846 >> 16) - 400;
    real m = from_bits(bits - (word)(3 * k) * UNIT_BIT);
    real root = cbrt_start(m);
    for (int step = 0; step < BY_TYPE(2, 3); step++) root -= (root - m / (root * root)) * ((real)1 / 3);
    return select(is_finite_nonzero(x), flip_sign(root * power_of_two(k), sign_of(x)), x);
}

real NAME(hypot)(real x, real y) {
    /* Scaled so that the larger square neither overflows nor underflows. */
    word larger = magnitude_bits(x) > magnitude_bits(y) ? magnitude_bits(x) : magnitude_bits(y);
    int k = (int)(larger >> FRACTION_BITS) - BIAS;
    k = k > BIAS - 1 ? BIAS - 1 : k < 1 - BIAS ? 1 - BIAS : k;
    real a = x * power_of_two(-k);
    real b = y * power_of_two(-k);
    return CHOOSE(is_infinite(x) | is_infinite(y), INFINITY, square_root(a * a + b * b) * power_of_two(k));
}
