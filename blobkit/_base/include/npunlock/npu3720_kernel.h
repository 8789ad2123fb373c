/* npunlock's kernel interface, on top of <blobkit/kernel.h>.
 *
 * The names and their meanings are npunlock's. The offsets come from the target blob, so the same
 * source also builds for compilers that write the narrow descriptor.
 */
#ifndef NPUNLOCK_NPU3720_KERNEL_H
#define NPUNLOCK_NPU3720_KERNEL_H

#include <blobkit/kernel.h>

#define ACT_ABI_MAX_RANK 15u
#define ACT_ABI_TENSOR_RECORD_BYTES (BLOBKIT_DESCRIPTOR_BYTES + 0u)
#define ACT_ABI_DATA_PTR32_OFFSET (BLOBKIT_DESCRIPTOR_DATA + 0u)
#define ACT_ABI_RANK_OFFSET (BLOBKIT_DESCRIPTOR_RANK + 0u)
#define ACT_ABI_DIMS_PTR32_OFFSET (BLOBKIT_DESCRIPTOR_DIMS + 0u)
#define ACT_ABI_ALWAYS_INLINE BLOBKIT_INLINE

typedef struct act_abi_invocation {
    const unsigned char *params32; /* always record 0 */
    const unsigned char *dims32;
    unsigned rank;
    unsigned element_count;
} act_abi_invocation;

BLOBKIT_INLINE unsigned act_abi_load_le_u32(const unsigned char *bytes) {
    unsigned word;
    __builtin_memcpy(&word, bytes, sizeof word);
    return word;
}

/* Returns 0 for a null pointer, a rank outside 1..15, an empty axis or a count past 32 bits. */
BLOBKIT_INLINE int act_abi_load_invocation32_from_record(unsigned params, unsigned record,
                                                         act_abi_invocation *invocation) {
    if (!params || !invocation) return 0;
    unsigned rank = bk_rank(params, record);
    unsigned dims = bk_field_(params, record, BLOBKIT_DESCRIPTOR_DIMS);
    if (!dims || rank - 1 >= ACT_ABI_MAX_RANK) return 0;
    unsigned count = 1;
    for (unsigned axis = 0; axis < rank; axis++) {
        unsigned long long product = (unsigned long long)count * ((const bk_word_ *)dims)[axis];
        if (!product || product >> 32) return 0;
        count = (unsigned)product;
    }
    invocation->params32 = (const unsigned char *)params;
    invocation->dims32 = (const unsigned char *)dims;
    invocation->rank = rank;
    invocation->element_count = count;
    return 1;
}

BLOBKIT_INLINE int act_abi_load_invocation32(unsigned params, act_abi_invocation *invocation) {
    return act_abi_load_invocation32_from_record(params, 0, invocation);
}

/* Axis 0 is the innermost. Returns 0 past the rank. */
BLOBKIT_INLINE unsigned act_abi_dimension(const act_abi_invocation *invocation, unsigned axis) {
    return invocation && axis < invocation->rank ? ((const bk_word_ *)invocation->dims32)[axis] : 0;
}

#define ACT_ABI_LOAD_INVOCATION32_FROM_RECORD_OR_RETURN(params, record, invocation)            \
    do {                                                                                       \
        if (!act_abi_load_invocation32_from_record((params), (record), &(invocation))) return; \
    } while (0)
#define ACT_ABI_LOAD_INVOCATION32_OR_RETURN(params, invocation) \
    ACT_ABI_LOAD_INVOCATION32_FROM_RECORD_OR_RETURN(params, 0, invocation)
#define ACT_ABI_LOAD_OUTPUT_INVOCATION32_OR_RETURN(params, input_count, invocation) \
    ACT_ABI_LOAD_INVOCATION32_FROM_RECORD_OR_RETURN(params, input_count, invocation)

#define ACT_ABI_TENSOR_PTR32(type, invocation, record) \
    ((type *)bk_data((bk_args)(invocation).params32, (record)))
#define ACT_ABI_INPUT_PTR32(type, invocation, index) ACT_ABI_TENSOR_PTR32(type, invocation, index)
#define ACT_ABI_OUTPUT_PTR32(type, invocation, input_count) ACT_ABI_TENSOR_PTR32(type, invocation, input_count)

/* MoviTools' math library refers to three symbols that nothing else there defines. blobkit's own
 * toolchains have the real ones, which stand-ins would only hide. */
#if defined(MLIBM_DEFINE_LINK_COMPAT) && MLIBM_DEFINE_LINK_COMPAT && defined(BLOBKIT_MOVITOOLS)
float strtof(const char *text, char **end) {
    (void)text, (void)end;
    return 0;
}

float __truncdfsf2(double value) {
    (void)value;
    return 0;
}

long long __fixsfdi(float value) {
    union { float value; unsigned bits; } pun = {value};
    int exponent = (int)(pun.bits >> 23 & 0xff) - 127;
    unsigned long long magnitude = (pun.bits & 0x7fffff) | 0x800000;
    if (exponent < 0) return 0;
    if (exponent > 62) return pun.bits >> 31 ? -0x7fffffffffffffffll - 1 : 0x7fffffffffffffffll;
    magnitude = exponent > 23 ? magnitude << (exponent - 23) : magnitude >> (23 - exponent);
    return pun.bits >> 31 ? -(long long)magnitude : (long long)magnitude;
}
#endif

#endif
