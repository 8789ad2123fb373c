// f64[0.1,3] -> f64 f64 within 1e-14
#include "operands.h"

KERNEL {
    IN(0, double, x); OUT(1, double, y); OUT(2, double, z);
    EACH(i) {
        y[i] = exp(x[i]) + log(x[i]) + pow(x[i], 1.7) + pow(10, x[i] / 3) + pow(2, x[i]) + atan2(x[i], 2);
        z[i] = sin(x[i]) * cos(x[i]) + erf(x[i]) + tanhl(x[i]);
    }
}
