/* A kernel that sets each output to `formula`, in which x is the input. */
#include <blobkit/kernel.h>
#include <math.h>

#define EACH(type, formula)                                      \
    BLOBKIT_KERNEL(args) {                                       \
        const type *in = bk_data(args, 0);                       \
        type *out = bk_data(args, 1);                            \
        for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) { \
            type x = in[i];                                      \
            out[i] = formula;                                    \
        }                                                        \
    }
