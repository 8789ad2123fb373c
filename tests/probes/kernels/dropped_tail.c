/* With BUG, the elements after the last whole vector are left out. */
#include <blobkit/kernel.h>
#include <blobkit/shave.h>

BLOBKIT_KERNEL(args) {
    const _Float16 *x = bk_data(args, 0);
    _Float16 *y = bk_data(args, 1);
    unsigned i = 0, n = bk_count(args, 1);
    for (; i + 8 <= n; i += 8) *(bk_half8 *)(y + i) = -*(const bk_half8 *)(x + i);
#ifdef BUG
    if (n < 8)
#endif
        for (; i < n; i++) y[i] = -x[i];
}
