// i8 u8 i16 u16 -> i8 u8 i16 u16
#include "operands.h"

KERNEL {
    IN(0, char, a); IN(1, uint8_t, b); IN(2, int16_t, c); IN(3, uint16_t, d);
    OUT(4, int8_t, p); OUT(5, uint8_t, q); OUT(6, int16_t, r); OUT(7, uint16_t, s);
    EACH(i) p[i] = (a[i] >> 2) + (a[i] < b[i]) - c[i] % 7;
    EACH(i) q[i] = b[i] + a[i] > 255 ? 255 : b[i] + a[i] < 0 ? 0 : b[i] + a[i];
    EACH(i) r[i] = (c[i] * a[i] + 64) >> 7;
    EACH(i) s[i] = d[i] / (b[i] | 1) ^ (d[i] << (b[i] & 15)) ^ (c[i] / (a[i] | 1));
}
