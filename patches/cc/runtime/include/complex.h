/* <complex.h>. The parts, conj, cabs, carg and cexp are defined; the rest is declared for <tgmath.h>. */
#ifndef BLOBKIT_COMPLEX_H
#define BLOBKIT_COMPLEX_H

#define complex _Complex
#define _Complex_I (__extension__ 1.0iF)
#define I _Complex_I
#define CMPLX(x, y) __builtin_complex((double)(x), (double)(y))
#define CMPLXF(x, y) __builtin_complex((float)(x), (float)(y))
#define CMPLXL(x, y) __builtin_complex((long double)(x), (long double)(y))

#define BLOBKIT_COMPLEX_(real, s) \
    real creal##s(real complex), cimag##s(real complex); \
    real complex conj##s(real complex), cproj##s(real complex), csqrt##s(real complex); \
    real complex clog##s(real complex), cpow##s(real complex, real complex); \
    real complex csin##s(real complex), ccos##s(real complex), ctan##s(real complex); \
    real complex csinh##s(real complex), ccosh##s(real complex), ctanh##s(real complex); \
    real complex casin##s(real complex), cacos##s(real complex), catan##s(real complex); \
    real complex casinh##s(real complex), cacosh##s(real complex), catanh##s(real complex); \
    static inline real cabs##s(real complex z) { return __builtin_hypot##s(__real__ z, __imag__ z); } \
    static inline real carg##s(real complex z) { return __builtin_atan2##s(__imag__ z, __real__ z); } \
    static inline real complex cexp##s(real complex z) { \
        real size = __builtin_exp##s(__real__ z); \
        real angle = __imag__ z; \
        return __builtin_complex(size * __builtin_cos##s(angle), angle ? size * __builtin_sin##s(angle) : angle); \
    }
BLOBKIT_COMPLEX_(float, f)
BLOBKIT_COMPLEX_(double, )
BLOBKIT_COMPLEX_(long double, l)
#undef BLOBKIT_COMPLEX_

#endif
