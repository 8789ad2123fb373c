/* Shorthand for these kernels. Their operands all have the same length, n. */
#include <blobkit/kernel.h>
#include <stdint.h>

#define KERNEL void controlled_act(unsigned args)
#define IN(index, type, name) const type *name = (const type *)bk_data(args, index)
#define OUT(index, type, name) type *name = (type *)bk_data(args, index)
#define EACH(i) for (int i = 0, n = bk_count(args, 0); i < n; i++)
#define NOINLINE static __attribute__((noinline))
