/* Stand-ins for functions that zig's libc gets wrong in a corner. An oracle that is wrong blames the
 * kernel, and fuzzing finds corners. build.py sends the kernel's calls here. */
#include <float.h>
#include <math.h>

/* The libc gives numbers for some negative arguments. */
float __fixed_acoshf(float x) { return x < 1 ? NAN : acoshf(x); }
double __fixed_acosh(double x) { return x < 1 ? NAN : acosh(x); }

/* It loses half of the digits for subnormals. */
double __fixed_log2(double x) { return x < DBL_MIN ? log2(x * 0x1p64) - 64 : log2(x); }
double __fixed_log10(double x) { return x < DBL_MIN ? log10(x * 1e22) - 22 : log10(x); }

/* It loses the sign of a product that underflows. */
double __fixed_fma(double x, double y, double z) { return z == 0 && x != 0 && y != 0 ? x * y : fma(x, y, z); }

/* Not a fault of the libc: the kernel's long double is a double. */
float __fixed_nexttowardf(float x, double y) { return nexttowardf(x, y); }
