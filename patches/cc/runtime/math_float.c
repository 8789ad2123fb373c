/* <math.h> for float. */
#define REAL_IS_FLOAT 1
#include "math/all.h"
