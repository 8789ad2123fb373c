// u32 -> u32
/* The loop's body is longer than the 32 KB that a relative branch can cross. */
#include "operands.h"

#define STEP(k) state = (state ^ cell) * (0x9e3779b1u + 0x20002u * (k));
#define STEP_4(k) STEP(k) STEP(k + 1) STEP(k + 2) STEP(k + 3)
#define STEP_16(k) STEP_4(k) STEP_4(k + 4) STEP_4(k + 8) STEP_4(k + 12)
#define STEP_64(k) STEP_16(k) STEP_16(k + 16) STEP_16(k + 32) STEP_16(k + 48)
#define STEP_256(k) STEP_64(k) STEP_64(k + 64) STEP_64(k + 128) STEP_64(k + 192)
#define STEP_1024(k) STEP_256(k) STEP_256(k + 256) STEP_256(k + 512) STEP_256(k + 768)

KERNEL {
    IN(0, unsigned, x); OUT(1, unsigned, y);
    EACH(i) {
        volatile unsigned cell = x[i];
        unsigned state = i;
        if (x[i] & 2) { STEP_1024(0) STEP_1024(1024) }
        y[i] = state;
    }
}
