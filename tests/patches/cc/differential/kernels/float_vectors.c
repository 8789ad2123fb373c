// f32[-9,9] f32[-9,9] -> f32
#include "operands.h"

typedef float float4 __attribute__((ext_vector_type(4), aligned(4)));

NOINLINE float4 cross(float4 a, float4 b) { return a.yzxw * b.zxyw - a.zxyw * b.yzxw; }

KERNEL {
    IN(0, float, a); IN(1, float, b); OUT(2, float, y);
    int count = bk_count(args, 0), at = 0;
    float4 total = 0;
    for (; at + 4 <= count; at += 4) {
        float4 u = *(const float4 *)(a + at), v = *(const float4 *)(b + at), w = cross(u, v) / (v * v + 1.0f);
        w.w = u[at / 4 % 4];
        w.xy += (float4){1, 2, 3, at}.hi;
        total += w;
        *(float4 *)(y + at) = u > v ? w : -w.wzyx;
    }
    for (; at < count; at++) y[at] = total.x + total.y * total.z - total.w + a[at];
}
