/* Short functions that -ffast-math picks where they suffice and FP16 does not. COARSE in approximate/enclosures.py
 * states the error and the domain of each. The polynomials are minimax fits of the relative error. */

#define INLINE static inline __attribute__((always_inline))

_Float16 __blobkit_half_exp(_Float16) __attribute__((const, nothrow));

static const float shifter = 0x1.8p23f; /* a sum with this has no fraction, and an integer in its low bits */

INLINE unsigned bits_of(float x) { return __builtin_bit_cast(unsigned, x); }
INLINE float from_bits(unsigned bits) { return __builtin_bit_cast(float, bits); }

INLINE float clamp(float x, float limit) {
    x = x > limit ? limit : x;
    return x < -limit ? -limit : x;
}

/* Fitted up to 3.1. From there the polynomial rises past 1, so the tails are exactly -1 and 1. */
float __coarse_erf(float x) {
    x = clamp(x, 4);
    float z = x * x;
    float p = 2.77498709e-10f;
    p = p * z - 1.69197198e-08f;
    p = p * z + 4.67451585e-07f;
    p = p * z - 7.82327465e-06f;
    p = p * z + 8.98558397e-05f;
    p = p * z - 0.000763524681f;
    p = p * z + 0.00504641641f;
    p = p * z - 0.0266571616f;
    p = p * z + 0.11270746f;
    p = p * z - 0.376093463f;
    p = p * z + 1.12837773f;
    return clamp(x * p, 1);
}

/* sin(x + offset * pi), for |x| up to FP16's largest number. */
INLINE float shifted_sine(float x, float offset) {
    float turns = x * 0.318309886f;
    float sum = (offset ? turns + offset : turns) + shifter;
    float k = sum - shifter - offset;
    float r = x - k * 3.140625f - k * 0x1.fcp-11f - k * -1.27951568e-06f;
    float z = r * r;
    float y = r * (0.999998905f + z * (-0.166654205f + z * (0.00831023953f + z * -0.000184375562f)));
    return from_bits(bits_of(y) ^ bits_of(sum) << 31);
}

float __coarse_sin(float x) { return shifted_sine(x, 0); }
float __coarse_cos(float x) { return shifted_sine(x, 0.5f); }

/* x * 2^k, where `shifted` is k + shifter. */
INLINE float scaled(float x, float shifted) { return from_bits(bits_of(x) + (bits_of(shifted) << 23)); }

float __coarse_exp(float x) {
    float octaves = clamp(x, 86) * 1.44269504f;
    float shifted = octaves + shifter;
    float f = octaves - (shifted - shifter);
    float p = 0.00957010143f;
    p = p * f + 0.0559178603f;
    p = p * f + 0.240247448f;
    p = p * f + 0.693121815f;
    return scaled(p * f + 0.999999261f, shifted);
}

/* The hardware's precision with FP32's range. */
float __coarse_mixed_exp(float x) {
    x = clamp(x, 86);
    float shifted = x * 1.44269504f + shifter;
    return scaled(__blobkit_half_exp(x - (shifted - shifter) * 0.693147181f), shifted);
}

float __coarse_log(float x) {
    const unsigned root_of_half = 0x3f3504f3, fraction = 0x7fffff;
    unsigned offset = bits_of(x) - root_of_half;
    float f = from_bits((offset & fraction) + root_of_half) - 1;
    float p = -0.142920589f;
    p = p * f + 0.220559321f;
    p = p * f - 0.254032711f;
    p = p * f + 0.332580239f;
    p = p * f - 0.499902175f;
    p = p * f + 1.00000456f;
    return p * f + ((int)offset >> 23) * 0.693147181f;
}

/* Bits are nearly a logarithm, so negating them is within 6 %. Each Newton step squares the error. */
float __coarse_reciprocal(float x) {
    float y = from_bits(0x7ef311c3 - bits_of(x));
    y *= 2 - x * y;
    return y * (2 - x * y);
}

/* Halving and negating the bits gives 1 / sqrt(x) within 4 %. */
float __coarse_sqrt(float x) {
    float inverse = from_bits(0x5f375a86 - ((bits_of(x) & 0x7fffffff) >> 1));
    inverse *= 1.5f - x * inverse * inverse * 0.5f;
    float root = x * inverse;
    return root * (1.5f - root * inverse * 0.5f);
}
