/* <math.h> for double. */
#define REAL_IS_FLOAT 0
#include "math/all.h"
