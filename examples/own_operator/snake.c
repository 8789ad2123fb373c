/* Snake: x + sin(alpha x)^2 / alpha. `alpha` is an attribute of the model's node. */
#include <blobkit/kernel.h>
#include <math.h>

BLOBKIT_KERNEL(args) {
    const float *x = bk_data(args, 0);
    float *y = bk_data(args, 1);
    float alpha = bk_scalar(args, alpha);
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) {
        float sine = sinf(alpha * x[i]);
        y[i] = x[i] + sine * sine / alpha;
    }
}
