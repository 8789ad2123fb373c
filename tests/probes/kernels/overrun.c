/* With BUG, an odd chunk gets a whole last pair. */
#include <blobkit/kernel.h>

BLOBKIT_KERNEL(args) {
    const float *x = bk_data(args, 0);
    float *y = bk_data(args, 1);
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i += 2) {
        y[i] = 2 * x[i];
#ifdef BUG
        if (n == 1) break;
#else
        if (i + 1 == n) break;
#endif
        y[i + 1] = 2 * x[i + 1];
    }
}
