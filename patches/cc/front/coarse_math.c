/* Functions good to 3e-5, which -ffast-math picks where the result is rounded to FP16 and the hardware has
 * no vector instruction. The polynomials are minimax fits of the relative error. */

#define INLINE static inline __attribute__((always_inline))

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
    const float shifter = 0x1.8p23f; /* a sum with this has no fraction, and its parity in bit 0 */
    float turns = x * 0.318309886f;
    float sum = (offset ? turns + offset : turns) + shifter;
    float k = sum - shifter - offset;
    float r = x - k * 3.140625f - k * 0x1.fcp-11f - k * -1.27951568e-06f;
    float z = r * r;
    float y = r * (0.999998905f + z * (-0.166654205f + z * (0.00831023953f + z * -0.000184375562f)));
    return __builtin_bit_cast(float, __builtin_bit_cast(unsigned, y) ^ __builtin_bit_cast(unsigned, sum) << 31);
}

float __coarse_sin(float x) { return shifted_sine(x, 0); }
float __coarse_cos(float x) { return shifted_sine(x, 0.5f); }
