// u32 i64 -> u32
#include "operands.h"

static int sparse(int64_t key) {
    switch (key) {
    case INT64_MIN: return 11;
    case -1: return 12;
    case 0: case 1: return 13;
    case 2 ... 5000: return 14;
    case INT64_MAX: return 15;
    default: return 16;
    }
}

static int lookup(unsigned key) {
    switch (key) {
    case 0: return 31; case 1: return 28; case 2: return -7; case 3: return 30; case 5: return 900; case 6: return 2;
    default: return 0;
    }
}

KERNEL {
    IN(0, unsigned, x); IN(1, int64_t, key); OUT(2, unsigned, y);
    unsigned state = 1;
    EACH(i) {
        switch (x[i] % 13) {
        case 0: state += x[i]; /* falls through */
        case 1: state *= 3; break;
        case 2: state ^= state >> 3; break;
        case 3: y[i] = 0; continue;
        case 4: state = -state; /* falls through */
        default: state += lookup(x[i] >> 4 & 7); break;
        case 7: state -= i; break;
        case 8: state = state << 5 | 1; break;
        case 10: state /= 3;
        }
        y[i] = state + sparse(key[i]);
    }
}
