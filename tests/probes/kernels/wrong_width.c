/* With BUG, the FP32 branch counts its elements as the FP16 one does its words. */
#include <blobkit/kernel.h>

BLOBKIT_KERNEL(args) {
    unsigned n = bk_count(args, 1);
    if (bk_dtype(args, 0) == BLOBKIT_DTYPE_F16) {
        const _Float16 *x = bk_data(args, 0);
        _Float16 *y = bk_data(args, 1);
        for (unsigned i = 0; i < n; i++) y[i] = x[i] + 1;
    } else {
        const float *x = bk_data(args, 0);
        float *y = bk_data(args, 1);
#ifdef BUG
        n = (n + 1) / 2;
#endif
        for (unsigned i = 0; i < n; i++) y[i] = x[i] + 1;
    }
}
