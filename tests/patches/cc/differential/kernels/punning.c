// f32[0.01,1000] -> f32 u32
#include "operands.h"

union View { float number; uint32_t word; uint16_t halves[2]; uint8_t bytes[4]; __fp16 small[2]; };

KERNEL {
    IN(0, float, x); OUT(1, float, y); OUT(2, uint32_t, z);
    EACH(i) {
        union View view = {x[i]};
        view.bytes[i % 2] ^= 0x5a;
        view.halves[1] += 0x80;
        y[i] = view.number;
        *(uint32_t *)&y[i] ^= 1u << 31;
        y[i] += view.small[1];
        double wide = y[i];
        z[i] = ((uint32_t *)&wide)[1] + view.word;
    }
}
