/* SHAVE's vector types and its FP16 approximations. This header needs no other header.
 *
 * bk_exp, bk_log, bk_tanh, bk_sigmoid and bk_sqrt take one _Float16, and bk_exp8 and the rest take
 * eight. Each is one instruction, good to about 6e-4 of the exact value. Loops that call the scalar
 * forms vectorise. Other compilers, and the host build, get the exact value rounded to FP16.
 */
#ifndef BLOBKIT_SHAVE_H
#define BLOBKIT_SHAVE_H

/* One register each. They may be read and written through a pointer into any chunk. */
#define BLOBKIT_VECTOR_(name, type, lanes) \
    typedef type name __attribute__((ext_vector_type(lanes), aligned(sizeof(type)), may_alias))
BLOBKIT_VECTOR_(bk_half8, _Float16, 8);
BLOBKIT_VECTOR_(bk_float4, float, 4);
BLOBKIT_VECTOR_(bk_int4, int, 4);
BLOBKIT_VECTOR_(bk_short8, short, 8);
BLOBKIT_VECTOR_(bk_char16, signed char, 16);
#undef BLOBKIT_VECTOR_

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
    static inline __attribute__((always_inline, unused))                                           \
    BLOBKIT_PASSED_ bk_##name(BLOBKIT_PASSED_ given) {                                             \
        _Float16 x = given;                                                                        \
        return BLOBKIT_EVALUATE_(name, exact);                                                     \
    }                                                                                              \
    static inline __attribute__((always_inline, unused)) bk_half8 bk_##name##8(bk_half8 x) {       \
        return (bk_half8){bk_##name(x[0]), bk_##name(x[1]), bk_##name(x[2]), bk_##name(x[3]),      \
                          bk_##name(x[4]), bk_##name(x[5]), bk_##name(x[6]), bk_##name(x[7])};     \
    }

BLOBKIT_APPROXIMATION_(exp, __builtin_expf(x))
BLOBKIT_APPROXIMATION_(log, __builtin_logf(x))
BLOBKIT_APPROXIMATION_(tanh, __builtin_tanhf(x))
BLOBKIT_APPROXIMATION_(sigmoid, 1 / (1 + __builtin_expf(-(float)x)))
BLOBKIT_APPROXIMATION_(sqrt, __builtin_sqrtf(x))

#undef BLOBKIT_APPROXIMATION_
#undef BLOBKIT_PASSED_
#undef BLOBKIT_EVALUATE_
#undef BLOBKIT_DECLARE_

#endif
