/* Written by the tests' fit_coefficients.py: least squares on Chebyshev nodes. Do not edit. */

#define LN2 (0x1.62e43p-1f)
#define LN2_1 (0x1.62ep-1f)
#define LN2_2 (0x1.0bfbe8p-15f)
#define LOG2_E (0x1.715476p+0f)
#define LOG2_E_1 (0x1.716p+0f)
#define LOG2_E_2 (-0x1.7135a8p-13f)
#define LOG10_2 (0x1.344136p-2f)
#define LOG10_2_1 (0x1.344p-2f)
#define LOG10_2_2 (0x1.3509f8p-18f)
#define LOG10_E (0x1.bcb7b2p-2f)
#define LOG10_E_1 (0x1.bccp-2f)
#define LOG10_E_2 (-0x1.09d5b2p-15f)
#define TWO_THIRDS (0x1.555556p-1f)
#define TWO_THIRDS_1 (0x1.556p-1f)
#define TWO_THIRDS_2 (-0x1.555556p-14f)
#define HALF_LOG_2PI (0x1.d67f1cp-1f)
#define HALF_LOG_2PI_1 (0x1.d68p-1f)
#define HALF_LOG_2PI_2 (-0x1.c6f368p-18f)
#define LOG_PI (0x1.250d04p+0f)
#define LOG_PI_1 (0x1.25p+0f)
#define LOG_PI_2 (0x1.a091dp-13f)
#define HALF_PI (0x1.921fb6p+0f)
#define HALF_PI_1 (0x1.921fb6p+0f)
#define HALF_PI_2 (-0x1.777a5cp-25f)
#define QUADRANT (0x1.921fb6p+0f)
#define QUADRANT_1 (0x1.922p+0f)
#define QUADRANT_2 (-0x1.2aep-18f)
#define QUADRANT_3 (-0x1.deap-31f)
#define QUADRANT_4 (0x1.184698p-44f)
#define TWO_OVER_PI (0x1.45f306p-1f)
#define SQRT_HALF (0x1.6a09e6p-1f)

/* (exp(x) - 1 - x) / x^2, for x in [-0.347, 0.347] */
INLINE float exp_tail(float x) {
    float p = 0x1.6d4394p-10f;
    p = p * x + 0x1.122a2ap-7f;
    p = p * x + 0x1.5554fp-5f;
    p = p * x + 0x1.5554acp-3f;
    return p * x + 0x1p-1f;
}

/* (2^x - 1) / x, for x in [-0.5, 0.5] */
INLINE float exp2_tail(float x) {
    float p = 0x1.4424bp-13f;
    p = p * x + 0x1.5f0dccp-10f;
    p = p * x + 0x1.3b2a48p-7f;
    p = p * x + 0x1.c6af72p-5f;
    p = p * x + 0x1.ebfbep-3f;
    return p * x + 0x1.62e43p-1f;
}

/* (log(1 + x) - x) / x^2, for x in [-0.293, 0.4143] */
INLINE float log_tail(float x) {
    float p = -0x1.387332p-4f;
    p = p * x + 0x1.086db8p-3f;
    p = p * x + -0x1.0f3dccp-3f;
    p = p * x + 0x1.226c4ap-3f;
    p = p * x + -0x1.5425c8p-3f;
    p = p * x + 0x1.99a428p-3f;
    p = p * x + -0x1.000432p-2f;
    p = p * x + 0x1.55555p-2f;
    return p * x + -0x1.fffff8p-2f;
}

/* 2 (atanh(t) - t - t^3 / 3) / t^5, x = t^2, for x in [0, 0.02945] */
INLINE float wide_log_tail(float x) {
    float p = 0x1.dfbd18p-3f;
    p = p * x + 0x1.2451d4p-2f;
    return p * x + 0x1.999a02p-2f;
}

/* (sin(t) - t) / t^3, x = t^2, for x in [0, 0.6194] */
INLINE float sin_tail(float x) {
    float p = -0x1.995378p-13f;
    p = p * x + 0x1.110778p-7f;
    return p * x + -0x1.555546p-3f;
}

/* (cos(t) - 1 + t^2 / 2) / t^4, x = t^2, for x in [0, 0.6194] */
INLINE float cos_tail(float x) {
    float p = 0x1.99e9b4p-16f;
    p = p * x + -0x1.6c0c2cp-10f;
    return p * x + 0x1.55554ap-5f;
}

/* (tan(t) - t) / t^3, x = t^2, for x in [0, 0.6194] */
INLINE float tan_tail(float x) {
    float p = 0x1.220ffp-8f;
    p = p * x + -0x1.ea4edep-17f;
    p = p * x + 0x1.65dfd6p-7f;
    p = p * x + 0x1.5c1da2p-6f;
    p = p * x + 0x1.baeb1ep-5f;
    p = p * x + 0x1.110d2ep-3f;
    return p * x + 0x1.555562p-2f;
}

/* (asin(t) - t) / t^3, x = t^2, for x in [0, 0.25] */
INLINE float asin_tail(float x) {
    float p = 0x1.59652cp-5f;
    p = p * x + 0x1.8c2538p-6f;
    p = p * x + 0x1.74808cp-5f;
    p = p * x + 0x1.3301acp-4f;
    return p * x + 0x1.5555cap-3f;
}

/* (atan(t) - t) / t^3, x = t^2, for x in [0, 1] */
INLINE float atan_tail(float x) {
    float p = 0x1.7bafep-9f;
    p = p * x + -0x1.0a9736p-6f;
    p = p * x + 0x1.60b174p-5f;
    p = p * x + -0x1.34c87p-4f;
    p = p * x + 0x1.b49da6p-4f;
    p = p * x + -0x1.23022cp-3f;
    p = p * x + 0x1.9977dep-3f;
    return p * x + -0x1.5554d6p-2f;
}

/* (sinh(t) - t) / t^3, x = t^2, for x in [0, 1] */
INLINE float sinh_tail(float x) {
    float p = 0x1.76ac86p-19f;
    p = p * x + 0x1.a01adp-13f;
    p = p * x + 0x1.1110ecp-7f;
    return p * x + 0x1.555556p-3f;
}

/* cbrt(x), for x in [1, 8] */
INLINE float cbrt_start(float x) {
    float p = 0x1.3b6c9p-14f;
    p = p * x + -0x1.0958fap-9f;
    p = p * x + 0x1.66a798p-6f;
    p = p * x + -0x1.0274b8p-3f;
    p = p * x + 0x1.069a46p-1f;
    return p * x + 0x1.304e2cp-1f;
}

/* erf(t) / t - 1, x = t^2, for x in [0, 1] */
INLINE float erf_tail(float x) {
    float p = 0x1.4c2f4cp-14f;
    p = p * x + -0x1.a5099ep-11f;
    p = p * x + 0x1.542deep-8f;
    p = p * x + -0x1.b7fe8ep-6f;
    p = p * x + 0x1.ce2d5p-4f;
    p = p * x + -0x1.81274p-2f;
    return p * x + 0x1.06eba8p-3f;
}

/* log2(erfc(1 + x)), for x in [0, 3] */
INLINE float log2_erfc(float x) {
    float p = 0x1.d9445p-13f;
    p = p * x + -0x1.45ca4ep-9f;
    p = p * x + 0x1.cd7464p-7f;
    p = p * x + -0x1.e9a474p-5f;
    p = p * x + -0x1.37651ap+0f;
    p = p * x + -0x1.e7531p+1f;
    return p * x + -0x1.558eaep+1f;
}

/* erfc(t) exp(t^2) (2 t + 1) - 1, x = (t - 2) / (t + 2), for x in [-0.6, 0.68] */
INLINE float erfc_factor(float x) {
    float p = -0x1.61199p-10f;
    p = p * x + 0x1.f3685cp-11f;
    p = p * x + 0x1.1da13ap-7f;
    p = p * x + -0x1.047bdap-7f;
    p = p * x + -0x1.bc33c6p-5f;
    p = p * x + 0x1.4ff59p-3f;
    p = p * x + -0x1.54078p-3f;
    p = p * x + -0x1.7bf5aap-4f;
    return p * x + 0x1.1ba038p-2f;
}

/* t times what Stirling's formula lacks, x = 1 / t^2, for x in [0, 0.01562] */
INLINE float stirling_tail(float x) {
    float p = 0x1.aa8158p-11f;
    p = p * x + -0x1.6c2a06p-9f;
    return p * x + 0x1.555556p-4f;
}

/* lgamma(1 + x) / x, for x in [-0.25, 0.25] */
INLINE float lgamma_near_1(float x) {
    float p = -0x1.1bfac4p-3f;
    p = p * x + 0x1.20784ap-3f;
    p = p * x + -0x1.21d2bcp-3f;
    p = p * x + 0x1.59bbp-3f;
    p = p * x + -0x1.a8ed08p-3f;
    p = p * x + 0x1.15169ap-2f;
    p = p * x + -0x1.9a4cfp-2f;
    p = p * x + 0x1.a51a64p-1f;
    return p * x + -0x1.2788dp-1f;
}

/* lgamma(2 + x) / x, for x in [-0.5, 0.5] */
INLINE float lgamma_near_2(float x) {
    float p = 0x1.2902acp-11f;
    p = p * x + -0x1.55f2dp-10f;
    p = p * x + 0x1.79938cp-9f;
    p = p * x + -0x1.e2fffcp-8f;
    p = p * x + 0x1.51347cp-6f;
    p = p * x + -0x1.13e08cp-4f;
    p = p * x + 0x1.4a34ccp-2f;
    return p * x + 0x1.b0ee6p-2f;
}
