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

/* The open compiler takes the parameter block as constant, and knows the look-ups by name (see its
 * passes/parameters.py). So these functions cost nothing in a loop that does not change their arguments. */
#ifdef __BLOBKIT_SHAVE__
unsigned __blobkit_parameter(unsigned address) __attribute__((const, nothrow));
#define bk_word_at_(address) __blobkit_parameter(address)
#define BLOBKIT_LOOKUP_ __attribute__((const, nothrow, noinline, weak))
#else
#define bk_word_at_(address) (*(const bk_word_ *)(address))
#define BLOBKIT_LOOKUP_ BLOBKIT_INLINE
#endif

BLOBKIT_INLINE unsigned bk_field_(bk_args args, unsigned operand, unsigned offset) {
    return bk_word_at_(args + operand * BLOBKIT_DESCRIPTOR_BYTES + offset);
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
    int exists = axis < bk_rank(args, operand);
    unsigned dims = bk_field_(args, operand, BLOBKIT_DESCRIPTOR_DIMS);
    unsigned length = bk_word_at_(exists ? dims + 4 * axis : args); /* reading some word saves a branch */
    return exists ? length : 1;
}

/* The bytes between neighbours along an axis. It is 0 where the length is 1, so it broadcasts. */
BLOBKIT_INLINE unsigned bk_stride(bk_args args, unsigned operand, unsigned axis) {
    /* Stored as 64-bit counts of bits, whose low words are enough. */
    unsigned strides = bk_field_(args, operand, BLOBKIT_DESCRIPTOR_STRIDES);
    unsigned bits = bk_word_at_(axis < bk_rank(args, operand) ? strides + 8 * axis : args);
    return bk_dim(args, operand, axis) > 1 ? bits / 8 : 0;
}

/* The number of elements in the chunk. */
BLOBKIT_LOOKUP_ unsigned bk_count(bk_args args, unsigned operand) {
    unsigned count = bk_dim(args, operand, 0) * bk_dim(args, operand, 1);
    count *= bk_dim(args, operand, 2) * bk_dim(args, operand, 3);
    for (unsigned axis = 4, rank = bk_rank(args, operand); axis < rank; axis++)
        count *= bk_dim(args, operand, axis);
    return count;
}

/* Where an input holds its value for element `i` of `output`, counted in elements. For inputs that broadcast;
 * when bk_count is the same for both, it is just `i`. */
BLOBKIT_LOOKUP_ unsigned bk_offset(bk_args args, unsigned operand, unsigned output, unsigned i) {
    unsigned offset = 0, step = 1;
    for (unsigned axis = 0, rank = bk_rank(args, output); axis < rank; axis++) {
        unsigned length = bk_dim(args, output, axis), own = bk_dim(args, operand, axis);
        if (own > 1) offset += i % length * step;
        i /= length;
        step *= own;
    }
    return offset;
}

#ifdef __BLOBKIT_SHAVE__
/* The bytes from an operand's first element to its last. `field` is where its descriptor holds its address. */
BLOBKIT_LOOKUP_ unsigned bk_reach_(unsigned field) {
    unsigned reach = 0, descriptor = field - BLOBKIT_DESCRIPTOR_DATA;
    for (unsigned axis = 0, rank = bk_rank(descriptor, 0); axis < rank; axis++)
        reach += (bk_dim(descriptor, 0, axis) - 1) * bk_stride(descriptor, 0, axis);
    return reach;
}

/* A run is the innermost axes, for as long as the input has them all or broadcasts along them all. A sheet adds
 * the next axes, of the other sort. Within it, bk_offset grows by `i % run` or by `i / run`.
 * Returns the run's length, then a bit that is set for the former, then the sheet's length. */
BLOBKIT_LOOKUP_ unsigned long long bk_offset_sheet_(bk_args args, unsigned operand, unsigned output) {
    unsigned run = 1, sheet = 1, first_moves = 0, past_run = 0;
    for (unsigned axis = 0, rank = bk_rank(args, output); axis < rank; axis++) {
        unsigned length = bk_dim(args, output, axis), own = bk_dim(args, operand, axis), moves = own > 1;
        if (moves && own != length) break;
        if (length == 1) continue;
        if (sheet == 1) first_moves = moves;
        if (past_run && moves == first_moves) break;
        past_run = moves != first_moves;
        sheet *= length;
        if (!past_run) run = sheet;
    }
    return (unsigned long long)(2 * sheet + first_moves) << 32 | run;
}
#endif

/* The carrier's own attributes, such as Elu's alpha, which follow the last operand. */
BLOBKIT_INLINE const void *bk_attributes(bk_args args, unsigned operand_count) {
    return (const void *)(args + operand_count * BLOBKIT_DESCRIPTOR_BYTES);
}

/* The rest needs a parameter block that blobkit wrote, as it does for the custom nodes of a graph. */

#ifdef BLOBKIT_SCRATCH
#define bk_extension_(args) ((const char *)bk_attributes(args, BLOBKIT_OPERANDS + 1))

/* Memory for this call alone, aligned to 16 bytes. It starts as junk, and nothing in it outlives the call. */
BLOBKIT_INLINE void *bk_scratch(bk_args args) { return bk_data(args, BLOBKIT_OPERANDS); }

BLOBKIT_INLINE unsigned bk_scratch_bytes(bk_args args) { return bk_dim(args, BLOBKIT_OPERANDS, 0); }
#else
#define bk_extension_(args) ((const char *)bk_attributes(args, BLOBKIT_OPERANDS))

void *bk_scratch(bk_args args) __attribute__((unavailable("give the custom node scratch=BYTES")));
unsigned bk_scratch_bytes(bk_args args) __attribute__((unavailable("give the custom node scratch=BYTES")));
#endif

/* A scalar that the node was given by name: an `int` or a `float`. */
#ifdef __BLOBKIT_SHAVE__
unsigned __blobkit_scalar(const void *address) __attribute__((const, nothrow));
#define bk_scalar_at_(type, address) ((const type){__builtin_bit_cast(type, __blobkit_scalar(address))})
#else
#define bk_scalar_at_(type, address) (*(const type __attribute__((may_alias)) *)(address))
#endif
#define bk_scalar(args, name) bk_scalar_at_(BLOBKIT_SCALAR_TYPE_##name, bk_extension_(args) + BLOBKIT_SCALAR_AT_##name)

#ifdef BLOBKIT_SCOPE_ROW
/* With scope="row", the chunk is whole rows of the last axis. With scope=N, a row is a dense block of the last
 * N axes, whose lengths bk_dim gives. The axes past those count the rows, and an input may broadcast along them. */
#ifndef BLOBKIT_ROW_AXES
#define BLOBKIT_ROW_AXES 1
#endif
#ifndef BLOBKIT_OUTER_AXES
#define BLOBKIT_OUTER_AXES 1
#endif

BLOBKIT_INLINE unsigned bk_rows(bk_args args) {
    unsigned rows = bk_dim(args, BLOBKIT_OPERANDS - 1, BLOBKIT_ROW_AXES);
#if BLOBKIT_OUTER_AXES > 1
    for (unsigned k = 1; k < BLOBKIT_OUTER_AXES; k++) rows *= bk_dim(args, BLOBKIT_OPERANDS - 1, BLOBKIT_ROW_AXES + k);
#endif
    return rows;
}

BLOBKIT_INLINE unsigned bk_row_length(bk_args args, unsigned operand) {
    unsigned length = bk_dim(args, operand, 0);
#if BLOBKIT_ROW_AXES > 1
    for (unsigned axis = 1; axis < BLOBKIT_ROW_AXES; axis++) length *= bk_dim(args, operand, axis);
#endif
    return length;
}

BLOBKIT_INLINE void *bk_row(bk_args args, unsigned operand, unsigned row) {
    char *start = (char *)bk_data(args, operand);
    const unsigned outermost = BLOBKIT_ROW_AXES + BLOBKIT_OUTER_AXES - 1;
#if BLOBKIT_OUTER_AXES > 1
    for (unsigned axis = BLOBKIT_ROW_AXES; axis < outermost; axis++) {
        unsigned length = bk_dim(args, BLOBKIT_OPERANDS - 1, axis);
        start += row % length * bk_stride(args, operand, axis);
        row /= length;
    }
#endif
    return start + row * bk_stride(args, operand, outermost);
}
#endif

#ifdef BLOBKIT_INDEX_AT
/* A loop nest, innermost first. The outermost loop needs no division. */
typedef struct __attribute__((may_alias)) {
    unsigned first, levels;
    struct { unsigned skip, length, step; } level[];
} bk_index_map_;

BLOBKIT_INLINE const bk_index_map_ *bk_index_map_of_(bk_args args) {
    return (const void *)(bk_extension_(args) + BLOBKIT_INDEX_AT);
}

#ifdef __BLOBKIT_SHAVE__
/* For how many elements from `i` on bk_index grows evenly, and in the high word by how much. */
BLOBKIT_LOOKUP_ unsigned long long bk_index_run_(bk_args args, unsigned i) {
    const bk_index_map_ *map = bk_index_map_of_(args);
    unsigned length = map->level[0].length;
    unsigned left = map->levels > 1 ? length - (i + map->level[0].skip) % length : -1u;
    return (unsigned long long)map->level[0].step << 32 | left;
}
#endif

/* The row-major index, in the whole output tensor, of the chunk's element `i`. */
BLOBKIT_LOOKUP_ unsigned bk_index(bk_args args, unsigned i) {
    const bk_index_map_ *map = bk_index_map_of_(args);
    unsigned index = map->first, k = 0;
    for (; k + 1 < map->levels; k++) {
        i += map->level[k].skip;
        index += i % map->level[k].length * map->level[k].step;
        i /= map->level[k].length;
    }
    return index + i * map->level[k].step;
}

#ifdef BLOBKIT_SCOPE_ROW
/* The number, in the whole tensor, of the chunk's row `row`. */
BLOBKIT_INLINE unsigned bk_row_index(bk_args args, unsigned row) {
    unsigned length = bk_row_length(args, BLOBKIT_OPERANDS - 1);
    return bk_index(args, row * length) / length;
}
#endif
#else
unsigned bk_index(bk_args args, unsigned i) __attribute__((unavailable(
    "only a graph's custom node knows where its chunk lies; compile it there, with index=True if need be")));
#endif

#endif
