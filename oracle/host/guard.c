/* Checks every load and store of a kernel in the sandbox, and records which output bytes it stores.
 * clang's address sanitizer puts a call to this file before each access. sandbox.py fills the table. */
#include <math.h>
#include <stddef.h>
#include <stdint.h>

enum { NO_FAULT, STRAY_READ, STRAY_WRITE, FAILED_ASSERTION };

typedef struct {
    uint32_t start, size, writable;
    uint8_t *written; /* a flag for each byte of an output; otherwise null */
} Span;

typedef struct {
    uint32_t fault, where, size, span_count;
    uint32_t half_limit, float_limit, unused[2]; /* the largest magnitudes that flush to zero */
    Span spans[];
} Table;

/* The linker lays out the stack, then constants, then the heap, which holds the table. */
extern char __stack_high[];
extern Table __heap_base;
#define TABLE __heap_base
#define NULL_PAGE_BYTES 0x10000

/* For the code that flushing.py adds. */
uint32_t __flush_limit(uint32_t width) { return width == 16 ? TABLE.half_limit : TABLE.float_limit; }

static _Noreturn void fail(uint32_t fault, uint32_t where, uint32_t size) {
    TABLE.fault = fault;
    TABLE.where = where;
    TABLE.size = size;
    __builtin_trap();
}

static const Span *span_at(uint32_t address, int writing) {
    for (const Span *span = TABLE.spans; span < TABLE.spans + TABLE.span_count; span++)
        if (address - span->start < span->size && (span->writable || !writing)) return span;
    return NULL;
}

static inline __attribute__((always_inline)) void check(const void *pointer, uint32_t size, int writing) {
    uint32_t address = (uintptr_t)pointer, own_end = writing ? (uintptr_t)__stack_high : (uintptr_t)&TABLE;
    if (address >= NULL_PAGE_BYTES && address < own_end && size <= own_end - address) return;
    while (size) { /* an access may run from one span into the next */
        const Span *span = span_at(address, writing);
        if (!span) fail(writing ? STRAY_WRITE : STRAY_READ, address, size);
        uint32_t offset = address - span->start, part = size < span->size - offset ? size : span->size - offset;
        if (writing && span->written)
            for (uint32_t i = 0; i < part; i++) span->written[offset + i] = 1;
        address += part;
        size -= part;
    }
}

void __asan_loadN(const void *address, uint32_t size) { check(address, size, 0); }
void __asan_storeN(void *address, uint32_t size) { check(address, size, 1); }
void __asan_handle_no_return(void) {}

#define FIXED_SIZE(size)                                               \
    void __asan_load##size(void *address) { check(address, size, 0); } \
    void __asan_store##size(void *address) { check(address, size, 1); }
FIXED_SIZE(1)
FIXED_SIZE(2)
FIXED_SIZE(4)
FIXED_SIZE(8)
FIXED_SIZE(16)

_Noreturn void __guarded___assert_fail(const char *condition, const char *file, int line, const char *function) {
    fail(FAILED_ASSERTION, line, 0);
}

/* The libc is not instrumented, so build.py sends these calls, which store through a pointer, here.
 * The loops also make a long copy cost as much of the budget as it takes time. */
__attribute__((no_builtin)) void *__guarded_memmove(char *to, const char *from, size_t size) {
    __asan_loadN(from, size);
    __asan_storeN(to, size);
    if ((uintptr_t)to < (uintptr_t)from)
        for (size_t i = 0; i < size; i++) to[i] = from[i];
    else
        while (size--) to[size] = from[size];
    return to;
}

void *__guarded_memcpy(char *to, const char *from, size_t size) { return __guarded_memmove(to, from, size); }

__attribute__((no_builtin)) void *__guarded_memset(char *to, int value, size_t size) {
    __asan_storeN(to, size);
    while (size--) to[size] = value;
    return to;
}

char *__guarded_strcpy(char *to, const char *from) { return __guarded_memmove(to, from, __builtin_strlen(from) + 1); }

#define STORES_RESULT(type, name, parameters, arguments) \
    type __guarded_##name parameters {                   \
        __asan_storeN(result, sizeof *result);           \
        return name arguments;                  \
    }
STORES_RESULT(float, frexpf, (float x, int *result), (x, result))
STORES_RESULT(double, frexp, (double x, int *result), (x, result))
STORES_RESULT(float, modff, (float x, float *result), (x, result))
STORES_RESULT(double, modf, (double x, double *result), (x, result))
STORES_RESULT(float, remquof, (float x, float y, int *result), (x, y, result))
STORES_RESULT(double, remquo, (double x, double y, int *result), (x, y, result))
