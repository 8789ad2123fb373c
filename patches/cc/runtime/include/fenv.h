/* Rounding is always to nearest, and there are no exception flags. */
#ifndef BLOBKIT_FENV_H
#define BLOBKIT_FENV_H

typedef int fenv_t;
typedef int fexcept_t;

#define FE_TONEAREST 0
#define FE_ALL_EXCEPT 0

static inline int fegetround(void) { return FE_TONEAREST; }
static inline int fesetround(int mode) { return mode != FE_TONEAREST; }
static inline int feclearexcept(int flags) { return flags != 0; }
static inline int fetestexcept(int flags) { return flags & FE_ALL_EXCEPT; }

#endif
