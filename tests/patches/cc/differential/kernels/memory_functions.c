// u8 -> u8 i32
#include <string.h>
#include "operands.h"

KERNEL {
    IN(0, uint8_t, x); OUT(1, uint8_t, y); OUT(2, int, z);
    int count = bk_count(args, 0);
    char text[48] = "a kernel's own text";
    memcpy(y, x, count);
    memmove(y + count / 5, y, count / 2);
    memmove(y, y + count / 7, count / 3);
    memset(y + count / 2, x[0], count / 3);
    EACH(i) {
        memset(text + 19, 'x', x[i] % 28);
        text[19 + x[i] % 28] = 0;
        int order = memcmp(x + i, y + i, (n - i) % 9);
        z[i] = strlen(text) * 8 + (order > 0) * 4 + (order < 0) * 2 + !memcmp(x, y + i / 2, n / 2);
    }
}
