/* The part of <stdlib.h> that a kernel can use. There is no heap. */
#ifndef BLOBKIT_STDLIB_H
#define BLOBKIT_STDLIB_H

#include <stddef.h>

typedef struct { int quot, rem; } div_t;
typedef struct { long quot, rem; } ldiv_t;
typedef struct { long long quot, rem; } lldiv_t;

int abs(int);
long labs(long);
long long llabs(long long);
div_t div(int, int);
ldiv_t ldiv(long, long);
lldiv_t lldiv(long long, long long);

#endif
