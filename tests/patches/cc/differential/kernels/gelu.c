// f32[-6,6] -> f32 within 1e-6
#include <blobkit/kernel.h>

BLOBKIT_KERNEL(args) {
    const float *x = bk_data(args, 0);
    float *y = bk_data(args, 1);
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) {
        float v = x[i];
        y[i] = 0.5f * v * (1 + tanhf(0.7978845608f * (v + 0.044715f * v * v * v)));
    }
}
