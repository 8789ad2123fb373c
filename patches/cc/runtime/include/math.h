/* C99's <math.h>. long double is the same as double. There is no errno and no exception flag. */
#ifndef BLOBKIT_MATH_H
#define BLOBKIT_MATH_H

typedef float float_t;
typedef double double_t;

#define HUGE_VAL __builtin_huge_val()
#define HUGE_VALF __builtin_huge_valf()
#define HUGE_VALL __builtin_huge_vall()
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

#define MATH_ERRNO 1
#define MATH_ERREXCEPT 2
#define math_errhandling 0

#define FP_NAN 0
#define FP_INFINITE 1
#define FP_ZERO 2
#define FP_SUBNORMAL 3
#define FP_NORMAL 4
#define FP_ILOGB0 (-__INT_MAX__ - 1)
#define FP_ILOGBNAN (-__INT_MAX__ - 1)

#define fpclassify(x) __builtin_fpclassify(FP_NAN, FP_INFINITE, FP_NORMAL, FP_SUBNORMAL, FP_ZERO, x)
#define isfinite(x) __builtin_isfinite(x)
#define isinf(x) __builtin_isinf(x)
#define isnan(x) __builtin_isnan(x)
#define isnormal(x) __builtin_isnormal(x)
#define signbit(x) __builtin_signbit(x)
#define isgreater(x, y) __builtin_isgreater(x, y)
#define isgreaterequal(x, y) __builtin_isgreaterequal(x, y)
#define isless(x, y) __builtin_isless(x, y)
#define islessequal(x, y) __builtin_islessequal(x, y)
#define islessgreater(x, y) __builtin_islessgreater(x, y)
#define isunordered(x, y) __builtin_isunordered(x, y)

#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

double acos(double);                       float acosf(float);
double acosh(double);                      float acoshf(float);
double asin(double);                       float asinf(float);
double asinh(double);                      float asinhf(float);
double atan(double);                       float atanf(float);
double atanh(double);                      float atanhf(float);
double cbrt(double);                       float cbrtf(float);
double ceil(double);                       float ceilf(float);
double cos(double);                        float cosf(float);
double cosh(double);                       float coshf(float);
double erf(double);                        float erff(float);
double erfc(double);                       float erfcf(float);
double exp(double);                        float expf(float);
double exp2(double);                       float exp2f(float);
double expm1(double);                      float expm1f(float);
double fabs(double);                       float fabsf(float);
double floor(double);                      float floorf(float);
double lgamma(double);                     float lgammaf(float);
double log(double);                        float logf(float);
double log10(double);                      float log10f(float);
double log1p(double);                      float log1pf(float);
double log2(double);                       float log2f(float);
double logb(double);                       float logbf(float);
double nearbyint(double);                  float nearbyintf(float);
double rint(double);                       float rintf(float);
double round(double);                      float roundf(float);
double sin(double);                        float sinf(float);
double sinh(double);                       float sinhf(float);
double sqrt(double);                       float sqrtf(float);
double tan(double);                        float tanf(float);
double tanh(double);                       float tanhf(float);
double tgamma(double);                     float tgammaf(float);
double trunc(double);                      float truncf(float);
double atan2(double, double);              float atan2f(float, float);
double copysign(double, double);           float copysignf(float, float);
double fdim(double, double);               float fdimf(float, float);
double fmax(double, double);               float fmaxf(float, float);
double fmin(double, double);               float fminf(float, float);
double fmod(double, double);               float fmodf(float, float);
double hypot(double, double);              float hypotf(float, float);
double nextafter(double, double);          float nextafterf(float, float);
double pow(double, double);                float powf(float, float);
double remainder(double, double);          float remainderf(float, float);
double fma(double, double, double);        float fmaf(float, float, float);
double frexp(double, int *);               float frexpf(float, int *);
int ilogb(double);                         int ilogbf(float);
double ldexp(double, int);                 float ldexpf(float, int);
long long llrint(double);                  long long llrintf(float);
long long llround(double);                 long long llroundf(float);
long lrint(double);                        long lrintf(float);
long lround(double);                       long lroundf(float);
double modf(double, double *);             float modff(float, float *);
double nan(const char *);                  float nanf(const char *);
double remquo(double, double, int *);      float remquof(float, float, int *);
double scalbln(double, long);              float scalblnf(float, long);
double scalbn(double, int);                float scalbnf(float, int);

double nexttoward(double, long double);
float nexttowardf(float, long double);
long double nexttowardl(long double, long double);
long double acosl(long double);
long double acoshl(long double);
long double asinl(long double);
long double asinhl(long double);
long double atanl(long double);
long double atanhl(long double);
long double cbrtl(long double);
long double ceill(long double);
long double cosl(long double);
long double coshl(long double);
long double erfl(long double);
long double erfcl(long double);
long double expl(long double);
long double exp2l(long double);
long double expm1l(long double);
long double fabsl(long double);
long double floorl(long double);
long double lgammal(long double);
long double logl(long double);
long double log10l(long double);
long double log1pl(long double);
long double log2l(long double);
long double logbl(long double);
long double nearbyintl(long double);
long double rintl(long double);
long double roundl(long double);
long double sinl(long double);
long double sinhl(long double);
long double sqrtl(long double);
long double tanl(long double);
long double tanhl(long double);
long double tgammal(long double);
long double truncl(long double);
long double atan2l(long double, long double);
long double copysignl(long double, long double);
long double fdiml(long double, long double);
long double fmaxl(long double, long double);
long double fminl(long double, long double);
long double fmodl(long double, long double);
long double hypotl(long double, long double);
long double nextafterl(long double, long double);
long double powl(long double, long double);
long double remainderl(long double, long double);
long double fmal(long double, long double, long double);
long double frexpl(long double, int *);
int ilogbl(long double);
long double ldexpl(long double, int);
long long llrintl(long double);
long long llroundl(long double);
long lrintl(long double);
long lroundl(long double);
long double modfl(long double, long double *);
long double nanl(const char *);
long double remquol(long double, long double, int *);
long double scalblnl(long double, long);
long double scalbnl(long double, int);

#endif
