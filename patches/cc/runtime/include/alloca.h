/* A variable-length array does the same in standard C. */
#ifndef BLOBKIT_ALLOCA_H
#define BLOBKIT_ALLOCA_H

#define alloca(size) __builtin_alloca(size)

#endif
