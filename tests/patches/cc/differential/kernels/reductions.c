// i8 u16 i32 -> u32
#include <stdlib.h>
#include "operands.h"

KERNEL {
    IN(0, int8_t, a); IN(1, uint16_t, b); IN(2, int, c); OUT(3, unsigned, y);
    int dot = 0, distance = 0, lowest = INT32_MAX, where = 0;
    unsigned parity = 0, highest = 0, matches = 0;
    int64_t total = 0;
    EACH(i) dot += a[i] * b[i];
    EACH(i) distance += abs(a[i] - a[n - 1 - i]);
    EACH(i) parity ^= c[i], highest = b[i] > highest ? b[i] : highest, matches += c[i] > a[i];
    EACH(i) if (c[i] < lowest) lowest = c[i], where = i;
    EACH(i) total += c[i];
    unsigned hash = 1;  // a sum of the values of a recurrence
    EACH(i) hash = hash * 31 + (1u * b[i] * b[i] >> 3 | b[i] << 5) * b[i], parity ^= hash;
    unsigned results[] = {dot, distance, parity, highest, matches, lowest, where, total >> 8};
    EACH(i) y[i] = results[i % 8] + results[7 - i % 8] * 65537;
}
