/* With BUG, an element's place in its chunk is taken for its place in the tensor. */
#include <blobkit/kernel.h>

BLOBKIT_KERNEL(args) {
    const int *x = bk_data(args, 0);
    int *y = bk_data(args, 1);
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) {
#ifdef BUG
        y[i] = x[i] ^ i;
#else
        y[i] = x[i] ^ bk_index(args, i);
#endif
    }
}
