/* <math.h> for long double, which the compiler makes the same as double. */
#include "include/math.h"

_Static_assert(sizeof(long double) == sizeof(double), "compile with -mlong-double-64");

#define UNARY(result, name) \
    result name##l(long double x) { return name(x); }
#define BINARY(name, second) \
    long double name##l(long double x, second y) { return name(x, y); }

UNARY(long double, acos)
UNARY(long double, acosh)
UNARY(long double, asin)
UNARY(long double, asinh)
UNARY(long double, atan)
UNARY(long double, atanh)
UNARY(long double, cbrt)
UNARY(long double, ceil)
UNARY(long double, cos)
UNARY(long double, cosh)
UNARY(long double, erf)
UNARY(long double, erfc)
UNARY(long double, exp)
UNARY(long double, exp2)
UNARY(long double, expm1)
UNARY(long double, fabs)
UNARY(long double, floor)
UNARY(long double, lgamma)
UNARY(long double, log)
UNARY(long double, log10)
UNARY(long double, log1p)
UNARY(long double, log2)
UNARY(long double, logb)
UNARY(long double, nearbyint)
UNARY(long double, rint)
UNARY(long double, round)
UNARY(long double, sin)
UNARY(long double, sinh)
UNARY(long double, sqrt)
UNARY(long double, tan)
UNARY(long double, tanh)
UNARY(long double, tgamma)
UNARY(long double, trunc)
UNARY(int, ilogb)
UNARY(long long, llrint)
UNARY(long long, llround)
UNARY(long, lrint)
UNARY(long, lround)
BINARY(atan2, long double)
BINARY(copysign, long double)
BINARY(fdim, long double)
BINARY(fmax, long double)
BINARY(fmin, long double)
BINARY(fmod, long double)
BINARY(hypot, long double)
BINARY(nextafter, long double)
BINARY(pow, long double)
BINARY(remainder, long double)
BINARY(frexp, int *)
BINARY(ldexp, int)
BINARY(scalbln, long)
BINARY(scalbn, int)

long double fmal(long double x, long double y, long double z) { return fma(x, y, z); }
long double nanl(const char *payload) { return nan(payload); }
long double remquol(long double x, long double y, int *low_bits) { return remquo(x, y, low_bits); }

long double modfl(long double x, long double *whole) {
    double part;
    double fraction = modf(x, &part);
    *whole = part;
    return fraction;
}

long double nexttowardl(long double x, long double y) { return nextafter(x, y); }
double nexttoward(double x, long double y) { return nextafter(x, y); }
float nexttowardf(float x, long double y) {
    return x < y ? nextafterf(x, INFINITY) : x > y ? nextafterf(x, -INFINITY) : x == y ? y : x + y;
}
