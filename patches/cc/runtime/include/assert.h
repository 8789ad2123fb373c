/* A kernel has nowhere to print, so a failed assertion traps. No guard: NDEBUG may change between includes. */
#undef assert
#ifdef NDEBUG
#define assert(condition) ((void)0)
#else
#define assert(condition) ((condition) ? (void)0 : __builtin_trap())
#endif

#if __STDC_VERSION__ < 202311L && !defined(static_assert)
#define static_assert _Static_assert
#endif
