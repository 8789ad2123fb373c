/* With BUG, -0 counts as positive. */
#include <blobkit/kernel.h>

BLOBKIT_KERNEL(args) {
    const float *x = bk_data(args, 0);
    float *y = bk_data(args, 1);
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) {
#ifdef BUG
        y[i] = __builtin_signbit(x[i]) && x[i] != 0 ? -1 : 1;
#else
        y[i] = __builtin_signbit(x[i]) ? -1 : 1;
#endif
    }
}
