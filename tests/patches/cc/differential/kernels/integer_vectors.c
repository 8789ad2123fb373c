// u8 i16 -> u8 i16
#include <string.h>
#include "operands.h"

typedef uint8_t bytes __attribute__((vector_size(16)));
typedef int16_t shorts __attribute__((vector_size(32)));
typedef int32_t ints __attribute__((vector_size(64)));

KERNEL {
    IN(0, uint8_t, a); IN(1, int16_t, b); OUT(2, uint8_t, y); OUT(3, int16_t, z);
    int count = bk_count(args, 0);
    for (int at = 0; at < count; at += 16) {
        int size = count - at < 16 ? count - at : 16;
        bytes u = {0};
        shorts v = {0};
        memcpy(&u, a + at, size);
        memcpy(&v, b + at, 2 * size);
        bytes mixed = __builtin_shufflevector(u, ~u, 31, 0, 2, 17, 4, 4, 20, 7, 15, 14, 13, 12, 24, 25, 1, 3);
        u = ((u * mixed) >> 1) + ((bytes)(u > mixed) & 0x55) + u / (mixed | 1);
        ints product = __builtin_convertvector(v, ints) * __builtin_convertvector(u, ints);
        v = __builtin_convertvector(product >> 6, shorts) ^ (v < 0) ^ __builtin_elementwise_max(v, v >> 3);
        memcpy(y + at, &u, size);
        memcpy(z + at, &v, 2 * size);
    }
}
