/* With BUG, a row's sum starts from whatever the output held. */
#include <blobkit/kernel.h>

BLOBKIT_KERNEL(args) {
    for (unsigned row = 0; row < bk_rows(args); row++) {
        const unsigned *x = bk_row(args, 0, row);
        unsigned *sum = bk_row(args, 1, row);
#ifndef BUG
        *sum = 0;
#endif
        for (unsigned i = 0, n = bk_row_length(args, 0); i < n; i++) *sum += x[i];
    }
}
