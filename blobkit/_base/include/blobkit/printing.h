/* What <stdio.h> makes of printf. Include that, not this.
 * In the code that a device runs, a call only evaluates its arguments. The emulator gets a second build, with
 * __BLOBKIT_PRINTING__, which hands over the format and the arguments; so does the host build. */
#ifndef BLOBKIT_PRINTING_H
#define BLOBKIT_PRINTING_H

#if defined(__BLOBKIT_HOST__)
__attribute__((import_module("blobkit"), import_name("print"))) void __bk_print(const char *, __builtin_va_list);
#elif defined(__BLOBKIT_PRINTING__)
static __attribute__((noinline, unused)) void __bk_print(const char *format, __builtin_va_list arguments) {
    volatile unsigned *port = (volatile unsigned *)__BLOBKIT_PRINTING__;
    port[0] = (unsigned)format;
    port[1] = (unsigned)arguments;
    port[2] = 1;
}
#else
#define __bk_print(format, arguments) ((void)(format), (void)(arguments))
#endif

#if defined(__BLOBKIT_HOST__) || defined(__BLOBKIT_PRINTING__)
static __attribute__((noinline, unused, format(printf, 1, 2))) int __bk_printf(const char *format, ...) {
    __builtin_va_list arguments;
    __builtin_va_start(arguments, format);
    __bk_print(format, arguments);
    __builtin_va_end(arguments);
    return 0;
}
#else
static inline __attribute__((always_inline, format(printf, 1, 2))) int __bk_printf(const char *format, ...) {
    (void)format;
    return 0;
}
#endif

static inline int __bk_vprintf(const char *format, __builtin_va_list arguments) {
    __bk_print(format, arguments);
    return 0;
}

/* There is one console, so the stream is ignored. */
#define printf(...) __bk_printf(__VA_ARGS__)
#define fprintf(stream, ...) __bk_printf(__VA_ARGS__)
#define vprintf(format, arguments) __bk_vprintf(format, arguments)
#define vfprintf(stream, format, arguments) __bk_vprintf(format, arguments)
#define puts(text) __bk_printf("%s\n", text)
#define fputs(text, stream) __bk_printf("%s", text)
#define putchar(character) __bk_printf("%c", character)
#define fputc(character, stream) __bk_printf("%c", character)
#define fflush(stream) __bk_printf("%s", "")

#endif
