/* MoviTools' DLLs come with no headers, and those of a later clang need macros that LLVM 14 lacks. */
#ifndef BLOBKIT_STDDEF_H
#define BLOBKIT_STDDEF_H

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef __WCHAR_TYPE__ wchar_t;

#define NULL ((void *)0)
#define offsetof(type, member) __builtin_offsetof(type, member)

#endif
