/* Declarations only: a kernel has no clock. */
#ifndef BLOBKIT_TIME_H
#define BLOBKIT_TIME_H

#include <stddef.h>

typedef long long time_t;
typedef long long clock_t;
struct timespec { time_t tv_sec; long tv_nsec; };

#define CLOCKS_PER_SEC ((clock_t)1000000000)
#define TIME_UTC 1

clock_t clock(void);
time_t time(time_t *);
int timespec_get(struct timespec *, int);

#endif
