// u8 -> f32 i64
#include "operands.h"

static const volatile float KNOTS[9] = {0, 0.1f, 0.35f, 0.5f, 0.9f, 1.5f, 1.75f, 1.9f, 2};
static const int8_t GRID[3][5] = {{1, -2, 3}, {-128, 127, 0, 9, 8}, [2][4] = -5};
static const __fp16 HALVES[] = {0.1, -2.5, 65504, 6e-8};
static const double WIDE[] = {1e100, -1e-3};
static const int64_t LONGS[] = {INT64_MIN, -2, 1ll << 33};
static const char *const NAMES[] = {"zero", "one", "t\"w\\o\n", &"a three"[2]};
const uint16_t SQUARES[300] = {0, 1, 4, 9, [255] = 65025};

KERNEL {
    IN(0, uint8_t, x); OUT(1, float, y); OUT(2, int64_t, z);
    EACH(i) {
        int cell = x[i] >> 5;
        y[i] = KNOTS[cell] + (KNOTS[cell + 1] - KNOTS[cell]) * (x[i] & 31) / 32 + HALVES[x[i] & 3];
        z[i] = LONGS[x[i] % 3] ^ (GRID[x[i] % 3][x[i] % 5] + NAMES[x[i] & 3][cell % 4] + SQUARES[x[i]] + (WIDE[i & 1] > x[i]));
    }
}
