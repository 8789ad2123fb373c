// f32 f32 u8 -> f32
#include "operands.h"

typedef float Operation(float, float);
float fmodf(float, float);

static float add(float a, float b) { return a + b; }
static float subtract(float a, float b) { return a - b; }
static float smaller(float a, float b) { return a < b ? a : b; }
static const struct { Operation *apply; float bias; } TABLE[] = {{add, 1}, {subtract, 2}, {smaller, 3}, {fmodf, 4}};

NOINLINE Operation *choose(int key) { return key & 4 ? add : smaller; }
NOINLINE float twice(Operation *apply, float a, float b) { return apply(apply(a, b), b); }

KERNEL {
    IN(0, float, a); IN(1, float, b); IN(2, uint8_t, key); OUT(3, float, y);
    EACH(i) y[i] = TABLE[key[i] & 3].apply(a[i], b[i]) * TABLE[key[i] >> 6].bias + twice(choose(key[i]), a[i], b[i]);
}
