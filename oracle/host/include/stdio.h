/* The C library's header, with printing sent to the sandbox's owner. */
#include_next <stdio.h>
#include <blobkit/printing.h>
