// f32[-2,2] -> f32
#include "operands.h"

KERNEL {
    IN(0, float, x); OUT(1, float, y);
    int count = bk_count(args, 0), side = 1;
    while ((side + 1) * (side + 1) <= count) side++;
    const float (*a)[side] = (const void *)x;
    float transposed[side][side];
    _Alignas(64) float row[16] = {0};
    for (int i = 0; i < side; i++)
        for (int j = 0; j < side; j++) transposed[j][i] = a[i][j];
    for (int i = 0; i < side; i++)
        for (int j = 0; j < side; j++) {
            for (int k = 0; k < side; k++) row[j] += a[i][k] * transposed[j][k];
            y[i * side + j] = row[j] + (uintptr_t)row % 64;
        }
}
