// i64 f32[-2e9,2e9] f64[-9e18,9e18] -> f32 f64 u64
#include "operands.h"

KERNEL {
    IN(0, int64_t, q); IN(1, float, f); IN(2, double, d); OUT(3, float, y); OUT(4, double, z); OUT(5, uint64_t, w);
    EACH(i) {
#define FROM(type, v) (i % 5 == 0 ? (type)v : i % 5 == 1 ? (type)(uint64_t)v : i % 5 == 2 ? (type)(int)v \
                       : i % 5 == 3 ? (type)(unsigned)v : (type)(int8_t)v)
        y[i] = FROM(float, q[i]);
        z[i] = FROM(double, q[i]);
        w[i] = (uint64_t)(int)f[i] + (unsigned)(f[i] + 2.1e9f) + (int64_t)(f[i] * 1e9f) + (uint64_t)(f[i] * f[i] * 4)
               + (int64_t)d[i] + (uint64_t)(d[i] + 9.1e18) + (int)(d[i] / 5e9) + (unsigned)(d[i] / 5e9 + 2e9);
    }
}
