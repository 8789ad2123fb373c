/* The interface between a C kernel and its parameter block.
 *
 * A kernel is called once for each chunk of its tensors. Its operands are numbered from 0:
 * the inputs in order, then the output. This header needs no other header.
 *
 *     BLOBKIT_KERNEL(args) {
 *         const float *x = bk_data(args, 0);
 *         float *y = bk_data(args, 1);
 *         for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) y[i] = 2 * x[i];
 *     }
 */
#ifndef BLOBKIT_KERNEL_H
#define BLOBKIT_KERNEL_H

/* The descriptor layout differs between Intel's compilers, so blobkit reads it from the target
 * blob and defines BLOBKIT_DESCRIPTOR_* and BLOBKIT_DTYPE_* on the command line. */
#ifndef BLOBKIT_DESCRIPTOR_BYTES
#error "Compile this file with blobkit, which supplies the descriptor layout."
#endif

#define BLOBKIT_INLINE static inline __attribute__((always_inline, unused))

/* The address of the parameter block. */
typedef unsigned bk_args;

#define BLOBKIT_KERNEL(args) void controlled_act(bk_args args)

typedef unsigned __attribute__((may_alias)) bk_word_;

BLOBKIT_INLINE unsigned bk_field_(bk_args args, unsigned operand, unsigned offset) {
    return *(const bk_word_ *)(args + operand * BLOBKIT_DESCRIPTOR_BYTES + offset);
}

/* The chunk's first element. It is aligned to the element, not to a vector. */
BLOBKIT_INLINE void *bk_data(bk_args args, unsigned operand) {
    return (void *)bk_field_(args, operand, BLOBKIT_DESCRIPTOR_DATA);
}

/* One of BLOBKIT_DTYPE_F16, BLOBKIT_DTYPE_F32, BLOBKIT_DTYPE_I32 and so on. */
BLOBKIT_INLINE unsigned bk_dtype(bk_args args, unsigned operand) {
    return bk_field_(args, operand, BLOBKIT_DESCRIPTOR_DTYPE);
}

BLOBKIT_INLINE unsigned bk_rank(bk_args args, unsigned operand) {
    return bk_field_(args, operand, BLOBKIT_DESCRIPTOR_RANK);
}

/* The chunk's length along an axis. Axis 0 is the innermost; axes past the rank have length 1. */
BLOBKIT_INLINE unsigned bk_dim(bk_args args, unsigned operand, unsigned axis) {
    const bk_word_ *dims = (const bk_word_ *)bk_field_(args, operand, BLOBKIT_DESCRIPTOR_DIMS);
    return axis < bk_rank(args, operand) ? dims[axis] : 1;
}

/* The bytes between neighbours along an axis. It is 0 where the length is 1, so it broadcasts. */
BLOBKIT_INLINE unsigned bk_stride(bk_args args, unsigned operand, unsigned axis) {
    /* Stored as 64-bit counts of bits, whose low words are enough. */
    const bk_word_ *bits = (const bk_word_ *)bk_field_(args, operand, BLOBKIT_DESCRIPTOR_STRIDES);
    return bk_dim(args, operand, axis) > 1 ? bits[2 * axis] / 8 : 0;
}

/* The number of elements in the chunk. */
BLOBKIT_INLINE unsigned bk_count(bk_args args, unsigned operand) {
    unsigned count = 1;
    for (unsigned axis = 0, rank = bk_rank(args, operand); axis < rank; axis++)
        count *= bk_dim(args, operand, axis);
    return count;
}

/* The carrier's own attributes, such as Elu's alpha, which follow the last operand. */
BLOBKIT_INLINE const void *bk_attributes(bk_args args, unsigned operand_count) {
    return (const void *)(args + operand_count * BLOBKIT_DESCRIPTOR_BYTES);
}

#endif
