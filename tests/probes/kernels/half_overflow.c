/* With BUG, the sum overflows FP16 before it is halved. */
#include <blobkit/kernel.h>

BLOBKIT_KERNEL(args) {
    const _Float16 *a = bk_data(args, 0), *b = bk_data(args, 1);
    _Float16 *y = bk_data(args, 2);
    for (unsigned i = 0, n = bk_count(args, 2); i < n; i++) {
#ifdef BUG
        _Float16 sum = a[i] + b[i];
#else
        float sum = (float)a[i] + (float)b[i];
#endif
        y[i] = sum * 0.5f;
    }
}
