/* With BUG, a chunk's length is kept in 16 bits. */
#include <blobkit/kernel.h>

BLOBKIT_KERNEL(args) {
    const short *x = bk_data(args, 0);
    short *y = bk_data(args, 1);
#ifdef BUG
    unsigned short n = bk_count(args, 1);
#else
    unsigned n = bk_count(args, 1);
#endif
    for (unsigned i = 0; i < n; i++) y[i] = x[i] >> 1;
}
