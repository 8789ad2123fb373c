// f16[-120,120] f64 i32 i64 -> f16 f16 f16 f64 i32
#include "operands.h"

KERNEL {
    IN(0, _Float16, h); IN(1, double, d); IN(2, int, w); IN(3, int64_t, q);
    OUT(4, _Float16, from_double); OUT(5, _Float16, from_int); OUT(6, _Float16, from_long);
    OUT(7, double, wide); OUT(8, int, whole);
    EACH(i) {
        from_double[i] = d[i];
        from_int[i] = i & 1 ? (_Float16)w[i] : (_Float16)(uint16_t)w[i];
        from_long[i] = i & 1 ? (_Float16)q[i] : (_Float16)(uint64_t)q[i];
        wide[i] = h[i];
        whole[i] = (int8_t)h[i] + (int)(h[i] * 200) + (int64_t)h[i] + (unsigned)(h[i] + 121);
    }
}
