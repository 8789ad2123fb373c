/* Error codes for a kernel's own functions to return. They are WASI's, so that the host build agrees.
 * The library sets no errno, and a kernel that uses the variable is refused. */
#ifndef BLOBKIT_ERRNO_H
#define BLOBKIT_ERRNO_H

#define E2BIG 1
#define EAGAIN 6
#define EBUSY 10
#define EDOM 18
#define EFAULT 21
#define EILSEQ 25
#define EINVAL 28
#define EIO 29
#define ENOENT 44
#define ENOMEM 48
#define ENOSPC 51
#define ENOSYS 52
#define ENOTSUP 58
#define EOVERFLOW 61
#define EPERM 63
#define ERANGE 68

extern int errno;
#define errno errno

#endif
