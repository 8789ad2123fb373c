/* <string.h>. Whole words move where the addresses allow it. */
#include "include/string.h"
#include "bits.h"

typedef uint32_t __attribute__((may_alias)) Word;

INLINE int is_aligned(const void *address) { return (uintptr_t)address % sizeof(Word) == 0; }
INLINE int align_alike(const void *a, const void *b) {
    return ((uintptr_t)a ^ (uintptr_t)b) % sizeof(Word) == 0;
}

INLINE void copy_upwards(unsigned char *to, const unsigned char *from, size_t size) {
    if (align_alike(to, from)) {
        for (; size && !is_aligned(to); size--) *to++ = *from++;
        /* Four loads go out before the first store, which hides most of their latency. */
        for (; size >= 16; size -= 16, to += 16, from += 16) {
            const Word *source = (const Word *)from;
            Word a = source[0];
            Word b = source[1];
            Word c = source[2];
            Word d = source[3];
            Word *target = (Word *)to;
            target[0] = a;
            target[1] = b;
            target[2] = c;
            target[3] = d;
        }
    }
    while (size--) *to++ = *from++;
}

void *memcpy(void *restrict target, const void *restrict source, size_t size) {
    copy_upwards(target, source, size);
    return target;
}

void *memmove(void *target, const void *source, size_t size) {
    unsigned char *to = target;
    const unsigned char *from = source;
    if ((uintptr_t)to - (uintptr_t)from >= size) {
        copy_upwards(to, from, size);
        return target;
    }
    if (align_alike(to, from)) {
        for (; size && !is_aligned(to + size); size--) to[size - 1] = from[size - 1];
        for (; size >= 4; size -= 4) *(Word *)(to + size - 4) = *(const Word *)(from + size - 4);
    }
    while (size--) to[size] = from[size];
    return target;
}

void *memset(void *target, int value, size_t size) {
    unsigned char *to = target;
    unsigned char byte = value;
    for (; size && !is_aligned(to); size--) *to++ = byte;
    for (; size >= 4; size -= 4, to += 4) *(Word *)to = byte * 0x01010101u;
    while (size--) *to++ = byte;
    return target;
}

int memcmp(const void *left, const void *right, size_t size) {
    for (const unsigned char *a = left, *b = right; size--; a++, b++)
        if (*a != *b) return *a - *b;
    return 0;
}

/* LLVM calls this in place of a memcmp whose result is only compared with 0. */
int bcmp(const void *left, const void *right, size_t size) { return memcmp(left, right, size); }

void *memchr(const void *memory, int value, size_t size) {
    for (const unsigned char *at = memory; size--; at++)
        if (*at == (unsigned char)value) return (void *)at;
    return NULL;
}

size_t strlen(const char *text) {
    size_t length = 0;
    while (text[length]) length++;
    return length;
}

int strncmp(const char *left, const char *right, size_t size) {
    for (; size--; left++, right++)
        if (*left != *right || !*left) return (unsigned char)*left - (unsigned char)*right;
    return 0;
}

int strcmp(const char *left, const char *right) { return strncmp(left, right, SIZE_MAX); }
char *strchr(const char *text, int value) { return memchr(text, value, strlen(text) + 1); }
char *strcpy(char *restrict target, const char *restrict source) {
    return memcpy(target, source, strlen(source) + 1);
}
