/* With BUG, this ReLU turns NaN into zero. */
#include <blobkit/kernel.h>

BLOBKIT_KERNEL(args) {
    const _Float16 *x = bk_data(args, 0);
    _Float16 *y = bk_data(args, 1);
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) {
#ifdef BUG
        y[i] = x[i] > 0 ? x[i] : 0;
#else
        y[i] = x[i] < 0 ? 0 : x[i];
#endif
    }
}
