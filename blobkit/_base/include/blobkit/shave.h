/* SHAVE's vector types and its FP16 approximations. This header needs no other header.
 *
 * bk_exp, bk_log, bk_tanh, bk_sigmoid and bk_sqrt take one _Float16, and bk_exp8 and the rest take
 * eight. Each is one instruction, good to about 6e-4 of the exact value. Loops that call the scalar
 * forms vectorise. Other compilers, and the host build, get the exact value rounded to FP16.
 *
 * The types and functions whose names end in `v` have the chip's own width, BLOBKIT_VECTOR_BYTES.
 */
#ifndef BLOBKIT_SHAVE_H
#define BLOBKIT_SHAVE_H

#ifndef BLOBKIT_VECTOR_BYTES
#define BLOBKIT_VECTOR_BYTES 16 /* blobkit gives the chip's: 16 on NPU3720, and 64 later */
#endif
#define BLOBKIT_HALF_LANES (BLOBKIT_VECTOR_BYTES / 2)
#define BLOBKIT_FLOAT_LANES (BLOBKIT_VECTOR_BYTES / 4)

/* One register each. They may be read and written through a pointer into any chunk. */
#define BLOBKIT_VECTOR_(name, type, lanes) \
    typedef type name __attribute__((ext_vector_type(lanes), aligned(sizeof(type)), may_alias))
BLOBKIT_VECTOR_(bk_half8, _Float16, 8);
BLOBKIT_VECTOR_(bk_float4, float, 4);
BLOBKIT_VECTOR_(bk_int4, int, 4);
BLOBKIT_VECTOR_(bk_short8, short, 8);
BLOBKIT_VECTOR_(bk_char16, signed char, 16);
BLOBKIT_VECTOR_(bk_halfv, _Float16, BLOBKIT_HALF_LANES);
BLOBKIT_VECTOR_(bk_floatv, float, BLOBKIT_FLOAT_LANES);
BLOBKIT_VECTOR_(bk_intv, int, BLOBKIT_FLOAT_LANES);
BLOBKIT_VECTOR_(bk_shortv, short, BLOBKIT_HALF_LANES);
BLOBKIT_VECTOR_(bk_charv, signed char, BLOBKIT_VECTOR_BYTES);
#undef BLOBKIT_VECTOR_

#define BLOBKIT_FUNCTION_ static inline __attribute__((always_inline, unused))
#define BLOBKIT_EACH_(k, first, stop) _Pragma("unroll") for (int k = first; k < (stop); k++)

#ifdef __BLOBKIT_SHAVE__
#define BLOBKIT_DECLARE_(name) _Float16 __blobkit_half_##name(_Float16) __attribute__((const, nothrow));
#define BLOBKIT_EVALUATE_(name, exact) __blobkit_half_##name(x)
#else
#define BLOBKIT_DECLARE_(name)
#define BLOBKIT_EVALUATE_(name, exact) (_Float16)(exact)
#endif

/* Nothing shows that MoviTools passes or returns an FP16 value, so there a float carries it. */
#ifdef BLOBKIT_MOVITOOLS
#define BLOBKIT_PASSED_ float
#else
#define BLOBKIT_PASSED_ _Float16
#endif

#define BLOBKIT_APPROXIMATION_(name, exact)                                                        \
    BLOBKIT_DECLARE_(name)                                                                         \
    BLOBKIT_FUNCTION_ BLOBKIT_PASSED_ bk_##name(BLOBKIT_PASSED_ given) {                           \
        _Float16 x = given;                                                                        \
        return BLOBKIT_EVALUATE_(name, exact);                                                     \
    }                                                                                              \
    BLOBKIT_FUNCTION_ bk_halfv bk_##name##v(bk_halfv x) {                                          \
        BLOBKIT_EACH_(k, 0, BLOBKIT_HALF_LANES) x[k] = bk_##name(x[k]);                            \
        return x;                                                                                  \
    }                                                                                              \
    BLOBKIT_FUNCTION_ bk_half8 bk_##name##8(bk_half8 x) {                                          \
        return (bk_half8){bk_##name(x[0]), bk_##name(x[1]), bk_##name(x[2]), bk_##name(x[3]),      \
                          bk_##name(x[4]), bk_##name(x[5]), bk_##name(x[6]), bk_##name(x[7])};     \
    }

BLOBKIT_APPROXIMATION_(exp, __builtin_expf(x))
BLOBKIT_APPROXIMATION_(log, __builtin_logf(x))
BLOBKIT_APPROXIMATION_(tanh, __builtin_tanhf(x))
BLOBKIT_APPROXIMATION_(sigmoid, 1 / (1 + __builtin_expf(-(float)x)))
BLOBKIT_APPROXIMATION_(sqrt, __builtin_sqrtf(x))

/* The first and the second half of a bk_halfv as floats, and the way back. */
#ifdef __BLOBKIT_SHAVE__
BLOBKIT_FUNCTION_ bk_floatv bk_widen_low(bk_halfv x) { return __builtin_convertvector(x.lo, bk_floatv); }
BLOBKIT_FUNCTION_ bk_floatv bk_widen_high(bk_halfv x) { return __builtin_convertvector(x.hi, bk_floatv); }
BLOBKIT_FUNCTION_ bk_halfv bk_narrow(bk_floatv low, bk_floatv high) {
    typedef float both __attribute__((ext_vector_type(BLOBKIT_HALF_LANES)));
    both wide;
    wide.lo = low;
    wide.hi = high;
    return __builtin_convertvector(wide, bk_halfv);
}
#else /* MoviTools' __builtin_convertvector takes FP16 lanes for integers */
BLOBKIT_FUNCTION_ bk_floatv bk_widen_(bk_halfv x, int first) {
    bk_floatv wide;
    for (int k = 0; k < BLOBKIT_FLOAT_LANES; k++) wide[k] = x[first + k];
    return wide;
}
BLOBKIT_FUNCTION_ bk_floatv bk_widen_low(bk_halfv x) { return bk_widen_(x, 0); }
BLOBKIT_FUNCTION_ bk_floatv bk_widen_high(bk_halfv x) { return bk_widen_(x, BLOBKIT_FLOAT_LANES); }
BLOBKIT_FUNCTION_ bk_halfv bk_narrow(bk_floatv low, bk_floatv high) {
    bk_halfv x;
    for (int k = 0; k < BLOBKIT_FLOAT_LANES; k++) x[k] = low[k], x[BLOBKIT_FLOAT_LANES + k] = high[k];
    return x;
}
#endif

/* The sum of the lanes. The upper half is added to the lower until one lane is left, in FP32 for FP16 too.
 * Integers wrap round. */
BLOBKIT_FUNCTION_ float bk_sum_floatv(bk_floatv x) {
#if BLOBKIT_VECTOR_BYTES == 64
    __auto_type eight = x.lo + x.hi;
    __auto_type four = eight.lo + eight.hi;
#else
    __auto_type four = x;
#endif
    __auto_type two = four.lo + four.hi;
    return two.x + two.y;
}
BLOBKIT_FUNCTION_ float bk_sum_halfv(bk_halfv x) { return bk_sum_floatv(bk_widen_low(x) + bk_widen_high(x)); }

/* The largest lane, as fmaxf would find it, and the first lane that holds it; 0 if all are NaN. */
#ifdef __BLOBKIT_SHAVE__
BLOBKIT_FUNCTION_ int bk_sum_intv(bk_intv x) { return __builtin_reduce_add(x); }

#define BLOBKIT_SEARCH_(name, type, numbers, lanes)                     \
    BLOBKIT_FUNCTION_ type bk_max_##name(bk_##name x) {                 \
        return __builtin_reduce_max(x);                                 \
    }                                                                   \
    BLOBKIT_FUNCTION_ int bk_argmax_##name(bk_##name x) {               \
        numbers countdown;                                              \
        BLOBKIT_EACH_(k, 0, lanes) countdown[k] = lanes - k;            \
        numbers marked = countdown & (numbers)(x == bk_max_##name(x));  \
        return (lanes - __builtin_reduce_max(marked)) & (lanes - 1);    \
    }
#else
BLOBKIT_FUNCTION_ int bk_sum_intv(bk_intv x) {
    unsigned sum = 0;
    for (int k = 0; k < BLOBKIT_FLOAT_LANES; k++) sum += x[k];
    return sum;
}

#define BLOBKIT_SEARCH_(name, type, numbers, lanes)                     \
    BLOBKIT_FUNCTION_ int bk_argmax_##name(bk_##name x) {               \
        int best = 0;                                                   \
        for (int k = 1; k < lanes; k++)                                 \
            if (x[k] > x[best] || (x[best] != x[best] && x[k] == x[k])) \
                best = k;                                               \
        return best;                                                    \
    }                                                                   \
    BLOBKIT_FUNCTION_ type bk_max_##name(bk_##name x) {                 \
        return x[bk_argmax_##name(x)];                                  \
    }
#endif

BLOBKIT_SEARCH_(halfv, BLOBKIT_PASSED_, bk_shortv, BLOBKIT_HALF_LANES)
BLOBKIT_SEARCH_(floatv, float, bk_intv, BLOBKIT_FLOAT_LANES)
BLOBKIT_SEARCH_(intv, int, bk_intv, BLOBKIT_FLOAT_LANES)

#undef BLOBKIT_SEARCH_
#undef BLOBKIT_EACH_
#undef BLOBKIT_FUNCTION_
#undef BLOBKIT_APPROXIMATION_
#undef BLOBKIT_PASSED_
#undef BLOBKIT_EVALUATE_
#undef BLOBKIT_DECLARE_

#endif
