/* The conversions that SHAVE lacks, under the names that LLVM calls. Those to integers truncate. Out of
 * range, where C leaves them undefined, they saturate as SHAVE's own do, and a NaN gives 0. */
#include "bits.h"

INLINE uint64_t infinity(int fraction_bits, int bias) { return (uint64_t)(2 * bias + 1) << fraction_bits; }
INLINE int sign_position(int fraction_bits, int bias) {
    return 64 - leading_zeros(infinity(fraction_bits, bias));
}

INLINE uint64_t change_format(uint64_t bits, int from_fraction, int from_bias, int to_fraction, int to_bias) {
    int sign_at = sign_position(from_fraction, from_bias);
    uint64_t magnitude = bits & ((1ull << sign_at) - 1);
    uint64_t sign = bits >> sign_at << sign_position(to_fraction, to_bias);
    if (RARELY((int)(magnitude >> from_fraction) > 2 * from_bias)) {
        uint64_t payload = magnitude << (64 - from_fraction);
        uint64_t quiet = (uint64_t)(payload != 0) << (to_fraction - 1);
        return sign | infinity(to_fraction, to_bias) | quiet | payload >> (64 - to_fraction);
    }
    /* Word by word: LLVM would turn a test of all 64 bits into a comparison of doubles. */
    if (!((uint32_t)(magnitude >> 32) | (uint32_t)magnitude)) return sign;
    Unpacked x = unpack(magnitude, from_fraction, from_bias);
    return sign | pack(x.significand, x.exponent, to_fraction, to_bias);
}

double __extendsfdf2(float x) { return double_from_bits(change_format(float_bits(x), BINARY32, BINARY64)); }
float __truncdfsf2(double x) { return float_from_bits(change_format(double_bits(x), BINARY64, BINARY32)); }

#ifdef __FLT16_MAX__
double __extendhfdf2(_Float16 x) { return __extendsfdf2(x); }
_Float16 __truncdfhf2(double x) {
    return __builtin_bit_cast(_Float16, (uint16_t)change_format(double_bits(x), BINARY64, BINARY16));
}
#else /* a host without the type, where the tests run this file */
uint16_t __truncdfhf2(double x) { return change_format(double_bits(x), BINARY64, BINARY16); }
#endif

/* The integer part, held between -lowest and highest. */
INLINE uint64_t to_integer(uint64_t bits, uint64_t lowest, uint64_t highest, int fraction_bits, int bias) {
    int negative = bits >> sign_position(fraction_bits, bias);
    int power = ((int)(bits >> fraction_bits) & (2 * bias + 1)) - bias;
    uint64_t fraction = bits << (64 - fraction_bits);
    uint64_t limit = negative ? lowest : highest;
    if (power < 0 || (power > bias && fraction)) return 0;
    uint64_t whole = power > 63 ? limit : (1ull << 63 | fraction >> 1) >> (63 - power);
    if (whole > limit) whole = limit;
    return negative ? -whole : whole;
}

int32_t __fixdfsi(double x) { return to_integer(double_bits(x), 1ull << 31, INT32_MAX, BINARY64); }
int64_t __fixdfdi(double x) { return to_integer(double_bits(x), 1ull << 63, INT64_MAX, BINARY64); }
int64_t __fixsfdi(float x) { return to_integer(float_bits(x), 1ull << 63, INT64_MAX, BINARY32); }
uint32_t __fixunsdfsi(double x) { return to_integer(double_bits(x), 0, UINT32_MAX, BINARY64); }
uint64_t __fixunsdfdi(double x) { return to_integer(double_bits(x), 0, UINT64_MAX, BINARY64); }
uint64_t __fixunssfdi(float x) { return to_integer(float_bits(x), 0, UINT64_MAX, BINARY32); }

OUT_OF_LINE uint64_t nearest_double(uint64_t x) { return pack(x, 0, BINARY64); }
OUT_OF_LINE uint32_t nearest_float(uint64_t x) { return pack(x, 0, BINARY32); }
INLINE uint64_t magnitude_of(int64_t x) { return x < 0 ? -(uint64_t)x : (uint64_t)x; }

double __floatundidf(uint64_t x) { return double_from_bits(nearest_double(x)); }
double __floatunsidf(uint32_t x) { return double_from_bits(nearest_double(x)); }
double __floatdidf(int64_t x) {
    return double_from_bits((uint64_t)(x < 0) << 63 | nearest_double(magnitude_of(x)));
}
double __floatsidf(int32_t x) { return __floatdidf(x); }
float __floatundisf(uint64_t x) { return float_from_bits(nearest_float(x)); }
float __floatdisf(int64_t x) {
    return float_from_bits((uint32_t)(x < 0) << 31 | nearest_float(magnitude_of(x)));
}
