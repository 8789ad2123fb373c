/* Written by the tests' fit_coefficients.py: least squares on Chebyshev nodes. Do not edit. */

#define LN2 (0x1.62e42fefa39efp-1)
#define LN2_1 (0x1.62e43p-1)
#define LN2_2 (-0x1.05c610ca86c39p-29)
#define LOG2_E (0x1.71547652b82fep+0)
#define LOG2_E_1 (0x1.7154768p+0)
#define LOG2_E_2 (-0x1.6a3e80f444178p-27)
#define LOG10_2 (0x1.34413509f79ffp-2)
#define LOG10_2_1 (0x1.344135p-2)
#define LOG10_2_2 (0x1.3ef3fde623e25p-31)
#define LOG10_E (0x1.bcb7b1526e50ep-2)
#define LOG10_E_1 (0x1.bcb7b18p-2)
#define LOG10_E_2 (-0x1.6c8d78e6acaa4p-29)
#define TWO_THIRDS (0x1.5555555555555p-1)
#define TWO_THIRDS_1 (0x1.5555558p-1)
#define TWO_THIRDS_2 (-0x1.5555555555555p-28)
#define HALF_LOG_2PI (0x1.d67f1c864beb5p-1)
#define HALF_LOG_2PI_1 (0x1.d67f1c8p-1)
#define HALF_LOG_2PI_2 (0x1.92fad29a4a5e5p-31)
#define LOG_PI (0x1.250d048e7a1bdp+0)
#define LOG_PI_1 (0x1.250d048p+0)
#define LOG_PI_2 (0x1.cf437a17abf2bp-29)
#define HALF_PI (0x1.921fb54442d18p+0)
#define HALF_PI_1 (0x1.921fb54442d18p+0)
#define HALF_PI_2 (0x1.1a62633145c07p-54)
#define QUADRANT (0x1.921fb54442d18p+0)
#define QUADRANT_1 (0x1.921fb544p+0)
#define QUADRANT_2 (0x1.0b4611a6p-34)
#define QUADRANT_3 (0x1.3198a2ep-69)
#define QUADRANT_4 (0x1.b839a252049c1p-104)
#define TWO_OVER_PI (0x1.45f306dc9c883p-1)
#define SQRT_HALF (0x1.6a09e667f3bcdp-1)

/* (exp(x) - 1 - x) / x^2, for x in [-0.347, 0.347] */
INLINE double exp_tail(double x) {
    static const double terms[] = {
        0x1.af5f9166805e5p-26, 0x1.28a2f979fd2cap-22, 0x1.71ddf7de5c3ccp-19, 0x1.a019a64166d56p-16,
        0x1.a01a01b012868p-13, 0x1.6c16c17f49d97p-10, 0x1.111111110f63ep-7, 0x1.55555555520c5p-5,
        0x1.5555555555559p-3, 0x1.0000000000005p-1,
    };
    return horner(x, terms, 10);
}

/* (2^x - 1) / x, for x in [-0.5, 0.5] */
INLINE double exp2_tail(double x) {
    static const double terms[] = {
        0x1.eafe8868eac99p-32, 0x1.e61dcc21b6ec9p-28, 0x1.b524224fbe196p-24, 0x1.62bfc60f5590bp-20,
        0x1.ffcbfcdbb0815p-17, 0x1.4309130f862b6p-13, 0x1.5d87fe7888b62p-10, 0x1.3b2ab6fb9fd4fp-7,
        0x1.c6b08d704a183p-5, 0x1.ebfbdff82c5a6p-3, 0x1.62e42fefa39efp-1,
    };
    return horner(x, terms, 11);
}

/* (log(1 + x) - x) / x^2, for x in [-0.293, 0.4143] */
INLINE double log_tail(double x) {
    static const double terms[] = {
        0x1.af66f99f1d539p-6, -0x1.eddb03ef543ccp-5, 0x1.0ba782452c405p-4, -0x1.d099a79080deap-5,
        0x1.cf504edc91b9cp-5, -0x1.fb7ec738f71ap-5, 0x1.11e16cb5f4d65p-4, -0x1.24dc87b3ba02p-4,
        0x1.3b09efbc9d7b3p-4, -0x1.55505dae432d6p-4, 0x1.745d507d428d2p-4, -0x1.9999cab8bbcd5p-4,
        0x1.c71c717f6957fp-4, -0x1.fffffee718d7dp-4, 0x1.24924923095d8p-3, -0x1.5555555707a19p-3,
        0x1.999999999fd05p-3, -0x1.fffffffffd9a6p-3, 0x1.5555555555527p-2, -0x1.0000000000004p-1,
    };
    return horner(x, terms, 20);
}

/* 2 (atanh(t) - t - t^3 / 3) / t^5, x = t^2, for x in [0, 0.02945] */
INLINE double wide_log_tail(double x) {
    static const double terms[] = {
        0x1.0e5bdf22d7e8p-3, 0x1.0f7d00c562fb4p-3, 0x1.3b1f0ea55ec38p-3, 0x1.745ce910ca9cbp-3,
        0x1.c71c723013e35p-3, 0x1.2492492455a66p-2, 0x1.9999999999b46p-2,
    };
    return horner(x, terms, 7);
}

/* (sin(t) - t) / t^3, x = t^2, for x in [0, 0.6194] */
INLINE double sin_tail(double x) {
    static const double terms[] = {
        0x1.5d8d465138625p-33, -0x1.ae5e51f0693cap-26, 0x1.71de355cc512p-19, -0x1.a01a019bf0a4cp-13,
        0x1.111111110f759p-7, -0x1.5555555555548p-3,
    };
    return horner(x, terms, 6);
}

/* (cos(t) - 1 + t^2 / 2) / t^4, x = t^2, for x in [0, 0.6194] */
INLINE double cos_tail(double x) {
    static const double terms[] = {
        -0x1.8fa785b69bf6cp-37, 0x1.1ee9ddebbc7p-29, -0x1.27e4f7f4bdc5bp-22, 0x1.a01a019c932ccp-16,
        -0x1.6c16c16c15032p-10, 0x1.555555555554bp-5,
    };
    return horner(x, terms, 6);
}

/* (tan(t) - t) / t^3, x = t^2, for x in [0, 0.6194] */
INLINE double tan_tail(double x) {
    static const double terms[] = {
        0x1.62b0b1e7d932p-16, -0x1.82463c7b352eep-15, 0x1.806b833b6e6fap-14, -0x1.e38029e1a2815p-16,
        0x1.21ffba9d1f057p-13, 0x1.d08a2b381abdbp-13, 0x1.3824c0ea686ebp-11, 0x1.7d56364aeae08p-10,
        0x1.d6d9a38e0f95ap-9, 0x1.226e0f2488b49p-7, 0x1.664f49c6dcb22p-6, 0x1.ba1ba1b3c00dap-5,
        0x1.111111111923bp-3, 0x1.55555555554e2p-2,
    };
    return horner(x, terms, 14);
}

/* (asin(t) - t) / t^3, x = t^2, for x in [0, 0.25] */
INLINE double asin_tail(double x) {
    static const double terms[] = {
        0x1.04fbc67cdbda1p-5, -0x1.08868a923d7cdp-6, 0x1.3f20bef217577p-6, 0x1.ad039c008b9f5p-8,
        0x1.8e9fc26940bb2p-7, 0x1.c70301f298704p-7, 0x1.1c6ba0146a008p-6, 0x1.6e89f85557e58p-6,
        0x1.f1c72c11eeafep-6, 0x1.6db6db42dc67cp-5, 0x1.333333336e26dp-4, 0x1.555555555538fp-3,
    };
    return horner(x, terms, 12);
}

/* (atan(t) - t) / t^3, x = t^2, for x in [0, 1] */
INLINE double atan_tail(double x) {
    static const double terms[] = {
        -0x1.50c141e35a9dep-16, 0x1.cfface9f2fdfep-13, -0x1.2f1a33ae7e8acp-10, 0x1.f6a73b4bcca0cp-9,
        -0x1.2bb1d6a0a8843p-7, 0x1.15541e143a5aep-6, -0x1.a6503e0b3938cp-6, 0x1.16c4dff94aaabp-5,
        -0x1.4f161e5fa6c0bp-5, 0x1.7eceeea5eb232p-5, -0x1.ad2b81889b8aap-5, 0x1.e1763470373bfp-5,
        -0x1.11086ddbb7e71p-4, 0x1.3b12ac303b998p-4, -0x1.745d01847cd36p-4, 0x1.c71c709294a1cp-4,
        -0x1.2492491f65ed2p-3, 0x1.9999999982c77p-3, -0x1.5555555555437p-2,
    };
    return horner(x, terms, 19);
}

/* (sinh(t) - t) / t^3, x = t^2, for x in [0, 1] */
INLINE double sinh_tail(double x) {
    static const double terms[] = {
        0x1.b52e61175a1d4p-41, 0x1.6118e07ffded2p-33, 0x1.ae646b4b21f1bp-26, 0x1.71de3a4058655p-19,
        0x1.a01a01a0318c3p-13, 0x1.111111111104p-7, 0x1.5555555555556p-3,
    };
    return horner(x, terms, 7);
}

/* cbrt(x), for x in [1, 8] */
INLINE double cbrt_start(double x) {
    static const double terms[] = {
        0x1.3b6c9c613ff0ep-14, -0x1.0959023992376p-9, 0x1.66a79ece49d5p-6, -0x1.0274b9ff17fap-3,
        0x1.069a463dc5c94p-1, 0x1.304e2c16f517p-1,
    };
    return horner(x, terms, 6);
}

/* erf(t) / t - 1, x = t^2, for x in [0, 1] */
INLINE double erf_tail(double x) {
    static const double terms[] = {
        -0x1.abe1004c263f1p-31, 0x1.d7298f0290a9p-27, -0x1.5c08c58c8dedp-23, 0x1.b97ffcd589cc3p-20,
        -0x1.f4ca4de40ff53p-17, 0x1.f9a2ba5a675fap-14, -0x1.c02db035571f1p-11, 0x1.565bccf8bd912p-8,
        -0x1.b82ce311f49a9p-6, 0x1.ce2f21a040a5ep-4, -0x1.812746b0379b4p-2, 0x1.06eba8214db68p-3,
    };
    return horner(x, terms, 12);
}

/* log2(erfc(1 + x)), for x in [0, 5] */
INLINE double log2_erfc(double x) {
    static const double terms[] = {
        -0x1.80ffe22a2994ap-38, 0x1.342e70c8e6a2ep-33, -0x1.b99699ef9b4e9p-30, 0x1.6e4e6ac252b33p-27,
        -0x1.6afeb30307b13p-25, 0x1.271320138b732p-24, 0x1.5a92f8655ad6p-22, -0x1.a1ad47ab7fbc6p-19,
        0x1.d55b8c4f0243dp-17, -0x1.49600adce12efp-15, 0x1.3e593c411a818p-15, 0x1.6700766e75d83p-12,
        -0x1.7603d05112e2p-9, 0x1.da5763b2bad9cp-7, -0x1.eb313683d5c1p-5, -0x1.37627e9b5e448p+0,
        -0x1.e75328fe78c16p+1, -0x1.558eada6637f3p+1,
    };
    return horner(x, terms, 18);
}

/* erfc(t) exp(t^2) (2 t + 1) - 1, x = (t - 2) / (t + 2), for x in [-0.6, 0.8644] */
INLINE double erfc_factor(double x) {
    static const double terms[] = {
        -0x1.0f1ea16bb7ae9p-23, 0x1.01ef2ba7c8cc8p-21, 0x1.3d1b82f58f351p-24, -0x1.81cf652dcb394p-20,
        -0x1.acbc4b29f60e1p-21, 0x1.09172d0a15298p-19, 0x1.5b32e8964786p-18, 0x1.d634fdaa5f6b6p-19,
        -0x1.c30b252e26fe1p-17, -0x1.31120815cd949p-15, -0x1.9a305986b4281p-20, 0x1.3cbb5f22cb8a5p-13,
        0x1.b0ca78e23f3d4p-13, -0x1.dc68e852f68f7p-12, -0x1.7de52809708bfp-10, 0x1.4d461bedd473cp-10,
        0x1.1dd2ec9f25c3p-7, -0x1.07423402fc502p-7, -0x1.bc2b9561b719bp-5, 0x1.4ffa1e14e2087p-3,
        -0x1.5407bebf322a4p-3, -0x1.7bf5ec170061dp-4, 0x1.1ba03889de54dp-2,
    };
    return horner(x, terms, 23);
}

/* t times what Stirling's formula lacks, x = 1 / t^2, for x in [0, 0.01562] */
INLINE double stirling_tail(double x) {
    static const double terms[] = {
        0x1.466272eadade1p-8, -0x1.ee6910ec571b5p-10, 0x1.b920c2e7ceed1p-11, -0x1.381331ca80625p-11,
        0x1.a01a015d9dfcfp-11, -0x1.6c16c16c10957p-9, 0x1.5555555555555p-4,
    };
    return horner(x, terms, 7);
}

/* lgamma(1 + x) / x, for x in [-0.25, 0.25] */
INLINE double lgamma_near_1(double x) {
    static const double terms[] = {
        0x1.2bb3627726c59p-4, -0x1.37987e1073e2p-4, 0x1.ecda73bd825d4p-5, -0x1.08667b1304da2p-4,
        0x1.2544971a5ebbep-4, -0x1.3bace213c068dp-4, 0x1.556393bfbab4bp-4, -0x1.7486df0d45b9cp-4,
        0x1.9a02126b728e8p-4, -0x1.c8068e009508ap-4, 0x1.010b36563058dp-3, -0x1.2703a1af2582fp-3,
        0x1.5b40cb10c682dp-3, -0x1.a8b9c17aec314p-3, 0x1.151322ac7d2ap-2, -0x1.9a4d55beab197p-2,
        0x1.a51a6625307d4p-1, -0x1.2788cfc6fb619p-1,
    };
    return horner(x, terms, 18);
}

/* lgamma(2 + x) / x, for x in [-0.5, 0.5] */
INLINE double lgamma_near_2(double x) {
    static const double terms[] = {
        0x1.2d320fa41a656p-22, -0x1.3835de71deedcp-21, 0x1.ece3c11527a9bp-21, -0x1.08ee202f856efp-19,
        0x1.2650625c4fa25p-18, -0x1.3d4e7861844cp-17, 0x1.5805dc3dd984fp-16, -0x1.78d8e1ab918a9p-15,
        0x1.a127e63a167ddp-14, -0x1.d3fd6b4b135e6p-13, 0x1.0b36af1b9a928p-11, -0x1.38ac5bfb353a2p-10,
        0x1.7add6eaea4ecfp-9, -0x1.e404fc21dd138p-8, 0x1.51322ac7d7c8p-6, -0x1.13e001a557544p-4,
        0x1.4a34cc4a60fa7p-2, 0x1.b0ee6072093cep-2,
    };
    return horner(x, terms, 18);
}
