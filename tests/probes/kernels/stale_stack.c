/* With BUG, one entry of a local table is never set. */
#include <blobkit/kernel.h>

BLOBKIT_KERNEL(args) {
    const unsigned char *x = bk_data(args, 0);
    unsigned char *y = bk_data(args, 1);
    volatile unsigned char squares[16];
#ifdef BUG
    for (unsigned k = 0; k < 15; k++) squares[k] = k * k;
#else
    for (unsigned k = 0; k < 16; k++) squares[k] = k * k;
#endif
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) y[i] = squares[x[i] & 15];
}
