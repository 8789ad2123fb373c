/* The type `real`, and the small operations that the other files are written in. */
#include "../bits.h"
#include "../include/math.h"

#if REAL_IS_FLOAT
typedef float real;
typedef float _Complex complex_real;
typedef uint32_t word;
typedef int32_t signed_word;
#define NAME(name) name##f
#define HELPER(prefix, suffix) prefix##s##suffix
#define FRACTION_BITS 23
#define BIAS 127
#define BY_TYPE(for_float, for_double) (for_float)
/* Float code is branch-free, so that loops over it vectorise: both arms are computed. */
#define SHARED INLINE
#define CHOOSE(condition, a, b) select(condition, a, b)
#include "coefficients_float.h"
#else
typedef double real;
typedef double _Complex complex_real;
typedef uint64_t word;
typedef int64_t signed_word;
#define NAME(name) name
#define HELPER(prefix, suffix) prefix##d##suffix
#define FRACTION_BITS 52
#define BIAS 1023
#define BY_TYPE(for_float, for_double) (for_double)
/* Each double operation is a call, so here it pays to branch and to share code. */
#define SHARED OUT_OF_LINE
#define CHOOSE(condition, a, b) ((condition) ? (a) : (b))
OUT_OF_LINE double horner(double x, const double *terms, int count) {
    double p = terms[0];
#pragma nounroll
    for (int i = 1; i < count; i++) p = p * x + terms[i];
    return p;
}
#include "coefficients_double.h"
#endif

#define FORMAT FRACTION_BITS, BIAS
#define WORD_BITS (8 * (int)sizeof(word))
#define SIGN_BIT ((word)1 << (WORD_BITS - 1))
#define UNIT_BIT ((word)1 << FRACTION_BITS)
#define FRACTION_MASK (UNIT_BIT - 1)
#define INFINITE_BITS (SIGN_BIT - UNIT_BIT)
#define ALL_INTEGERS ((real)UNIT_BIT) /* no fraction from here up */
#define EPSILON (1 / ALL_INTEGERS)
#define HALF ((real)0.5)

INLINE word bits_of(real x) { return __builtin_bit_cast(word, x); }
INLINE real from_bits(word bits) { return __builtin_bit_cast(real, bits); }
INLINE real select(int condition, real a, real b) { return condition ? a : b; }

INLINE word magnitude_bits(real x) { return bits_of(x) & ~SIGN_BIT; }
INLINE real magnitude(real x) { return from_bits(magnitude_bits(x)); }
INLINE word sign_of(real x) { return bits_of(x) & SIGN_BIT; }
INLINE real flip_sign(real x, word sign) { return from_bits(bits_of(x) ^ sign); }
INLINE real with_sign_of(real x, real source) { return from_bits(magnitude_bits(x) | sign_of(source)); }

INLINE int is_nan(real x) { return magnitude_bits(x) > INFINITE_BITS; }
INLINE int is_infinite(real x) { return magnitude_bits(x) == INFINITE_BITS; }
INLINE int is_finite(real x) { return magnitude_bits(x) < INFINITE_BITS; }
INLINE int is_finite_nonzero(real x) { return magnitude_bits(x) - 1 < INFINITE_BITS - 1; }
INLINE int is_finite_positive(real x) { return bits_of(x) - 1 < INFINITE_BITS - 1; }

/* Both let a NaN in x through. */
INLINE real at_most(real x, real limit) { return x > limit ? limit : x; }
INLINE real at_least(real x, real limit) { return x < limit ? limit : x; }

/* For exponents of normal numbers. */
INLINE real power_of_two(int exponent) { return from_bits(((word)exponent + BIAS) << FRACTION_BITS); }

/* The bits of a positive x, as if the exponent field could go below 1 for subnormals. */
INLINE signed_word normalised_bits(real x) {
    word bits = bits_of(x);
    /* A subnormal's bits, read as an integer, are its value times a power of two. */
    word scaled = bits_of((real)(signed_word)bits) - (word)(BIAS + FRACTION_BITS - 1) * UNIT_BIT;
    return bits < UNIT_BIT ? scaled : bits;
}

/* The integer nearest to x, in both types, for |x| below 2^22. */
typedef struct {
    real value;
    int32_t integer;
} Nearest;

INLINE Nearest nearest_integer(real x) {
    /* The sum has no room for a fraction, so the integer lands in its low bits. The offset is the one
     * that `scale` adds, which then costs nothing. */
    const real shifter = 3 * HALF * ALL_INTEGERS + 2 * BIAS;
    real sum = x + shifter;
    return (Nearest){sum - shifter, bits_of(sum) - bits_of(shifter)};
}

/* 1 / x to about an ULP, for x in [1, 2^100]. SHAVE has no vector divider. */
INLINE real reciprocal(real x) {
#if REAL_IS_FLOAT
    /* Bits are nearly a logarithm, so negating them is within 6 %; each Newton step squares the error. */
    real y = from_bits(0x7ef30000 - bits_of(x));
    y *= 2 - x * y;
    y *= 2 - x * y;
    return y + y * (1 - x * y);
#else
    return 1 / x;
#endif
}

/* A number with half as many digits again as a real. `high` is short, so two of them multiply exactly. */
typedef struct {
    real high, low;
} Wide;

#define WIDE_CONSTANT(name) ((Wide){name##_1, name##_2})

INLINE real leading_half(real x) { return from_bits(bits_of(x) & -((word)1 << (FRACTION_BITS + 2) / 2)); }
INLINE real narrow(Wide x) { return x.high + x.low; }
INLINE Wide widen(real x) { return (Wide){leading_half(x), x - leading_half(x)}; }
INLINE Wide wide_negate(Wide x) { return (Wide){-x.high, -x.low}; }

/* large + small, where `large` is 0 or at least about as large as `small`. */
INLINE Wide wide_sum(real large, real small) {
    real high = leading_half(large + small);
    return (Wide){high, (large - high) + small};
}

/* With the same demand on the order. */
SHARED Wide wide_add(Wide large, Wide small) {
    Wide sum = wide_sum(large.high, small.high);
    return wide_sum(sum.high, sum.low + (large.low + small.low));
}

SHARED Wide wide_multiply(Wide a, Wide b) {
    return wide_sum(a.high * b.high, a.high * b.low + a.low * narrow(b));
}
