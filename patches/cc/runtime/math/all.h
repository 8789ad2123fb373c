/* The math library is written once, for a type `real`, and compiled for float and for double.
 * Each file uses those above it. Results rely on every operation being rounded by itself. */
#pragma STDC FP_CONTRACT OFF

#include "real.h"

#include "rounding.h"
#include "exact.h"
#include "roots.h"
#include "exponential.h"
#include "logarithm.h"
#include "power.h"
#include "hyperbolic.h"
#include "trigonometric.h"
#include "inverse_trigonometric.h"
#include "special.h"
#include "complex.h"
