/* With BUG, the second input is read as if it broadcast like the first. */
#include <blobkit/kernel.h>

BLOBKIT_KERNEL(args) {
    const float *a = bk_data(args, 0), *b = bk_data(args, 1);
    float *y = bk_data(args, 2);
    for (unsigned i = 0, n = bk_count(args, 2); i < n; i++) {
#ifdef BUG
        y[i] = a[bk_offset(args, 0, 2, i)] - b[bk_offset(args, 0, 2, i)];
#else
        y[i] = a[bk_offset(args, 0, 2, i)] - b[bk_offset(args, 1, 2, i)];
#endif
    }
}
