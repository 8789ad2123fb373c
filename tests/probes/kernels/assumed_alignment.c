/* With BUG, the input is taken to start on a word. */
#include <blobkit/kernel.h>

BLOBKIT_KERNEL(args) {
    const short *x = bk_data(args, 0);
    short *y = bk_data(args, 1);
#ifdef BUG
    x = (const short *)((unsigned)x & ~3u);
#endif
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) y[i] = ~x[i];
}
