"""Each feature of C gives the host build's bits, in the serial and in the packed schedule."""

import numpy as np
import pytest

from tests.patches.cc.support import compiled, emulate, on_host, random_words

# Each defines `uint32_t f(uint32_t a, uint32_t b)`.
FEATURES = {
    "narrow integers": """
        uint32_t f(uint32_t a, uint32_t b) {
            int8_t c = a; uint8_t d = b; int16_t e = a >> 7; uint16_t g = b >> 3; char h = a >> 9;
            return (c < e) + (d > g) * 2 + c / (d | 1) + e % (g | 1) + (int8_t)(c >> (d & 7)) + h
                + (uint16_t)(g << (d & 15)) + (uint8_t)(d * c) + (c < 0 ? -c : c);
        }""",
    "64-bit integers": """
        uint32_t f(uint32_t a, uint32_t b) {
            uint64_t x = (uint64_t)a << 32 | b, z = (uint64_t)b * 0x9e3779b97f4a7c15ull - a;
            int64_t s = x, t = z | 1;
            uint64_t r = x * z + (x >> (a & 63)) + (z << (b & 63)) + (s >> (b & 63)) + x / (z >> 20 | 1);
            r ^= (s < t) + 2 * (x >= z) + 4 * (x == z) + s % (t >> 9 | 2) + (int64_t)(int)a * (int)b;
            r += (s < t ? s : t) + (x > z ? x : z) + x / 10;
            return r ^ r >> 32;
        }""",
    "bit builtins": """
        uint32_t f(uint32_t a, uint32_t b) {
            uint64_t x = (uint64_t)a << 32 | b; uint32_t p; int32_t q; int64_t r; int8_t s;
            uint32_t over = __builtin_mul_overflow(a, b, &p) + 2 * __builtin_sub_overflow((int)a, (int)b, &q)
                + 4 * __builtin_mul_overflow((int64_t)x, (int64_t)(int)a, &r)
                + 8 * __builtin_add_overflow((int8_t)a, (int8_t)b, &s);
            return over + p + q + r + s + __builtin_popcountll(x) + (x ? __builtin_clzll(x) << 8 : 7)
                + (a ? __builtin_ctz(a) << 16 : 9) + __builtin_bswap32(a) + __builtin_bswap64(x)
                + __builtin_bitreverse16(b) + __builtin_rotateleft32(a, b) + __builtin_rotateright64(x, 13)
                + __builtin_elementwise_add_sat((int)a, (int)b) + __builtin_elementwise_sub_sat(a, b)
                + ((a > b) - (a < b));
        }""",
    "floats": """
        uint32_t f(uint32_t a, uint32_t b) {
            union { uint32_t u; float f; } p = {a}, q = {b}, r;
            float x = p.f, z = q.f, u = (int)a >> 12, v = b % 1000 + 0.5f;
            r.f = u / v - __builtin_fabsf(u) * 3 + __builtin_copysignf(v, x) + (float)a;
            return r.u + (x < z) + 2 * !(x >= z) + 4 * (x != z) + 8 * __builtin_islessgreater(x, z)
                + 16 * __builtin_isunordered(x, z) + 32 * __builtin_isinf(x) + 64 * __builtin_isnormal(z)
                + (int)(u / v) + (unsigned)(v * v) + (__builtin_fmaxf(x, v) > 100) + (int64_t)(u * 1e9f);
        }""",
    "halves": """
        __attribute__((noinline))
        static _Float16 mix(_Float16 x, _Float16 z) { return x < z ? x * z : x / z; }
        uint32_t f(uint32_t a, uint32_t b) {
            union { _Float16 h; uint16_t u; } r = {mix((int)(a % 100) - 50, b % 77 + 0.5f)};
            return r.u + (int)r.h;
        }""",
    "doubles": """
        uint32_t f(uint32_t a, uint32_t b) {
            double x = (int)a * 0.37, z = b + 1.5;
            union { double d; uint64_t u; } r;
            r.d = x / z - x * z + (float)x + (x < z ? -x : __builtin_fabs(x));
            return r.u + (r.u >> 32) + (int)(x / 8) + (uint64_t)z + (x >= z) + (int)((long double)x / z);
        }""",
    "switch": """
        uint32_t f(uint32_t a, uint32_t b) {
            switch (a % 23 - 3) {
            case -3: b *= 3; case 1: b += 5; break;
            case 2: case 3: case 4: return b ^ a;
            case 7: b /= 7; break;
            case 11: b = ~b; case 12: b <<= 2; case 19: b -= a; break;
            default: b ^= 0x55;
            }
            switch (b & 7) { case 0: return 11; case 1: return 5; case 2: return 99; case 5: return 3; }
            return b;
        }""",
    "tables and pointers": """
        static uint32_t add(uint32_t a, uint32_t b) { return a + b; }
        static uint32_t mul(uint32_t a, uint32_t b) { return a * b; }
        static const struct { uint32_t (*op)(uint32_t, uint32_t); const char *name; short k; double w; }
            rows[] = {{add, "sum\\"\\n", -3, 0.5}, {mul, "product" + 2, 700, 4}};
        static const volatile uint16_t odd[2][3] = {{1, 3, 5}, {7, 9}};
        uint32_t f(uint32_t a, uint32_t b) {
            return rows[a & 1].op(a, b) + rows[b & 1].name[a % 5] * rows[b & 1].k + odd[a & 1][b % 3]
                + (int)rows[a & 1].w;
        }""",
    "structs by value": """
        typedef struct { float x, y; } Pair;
        typedef struct { uint32_t v[9]; char tag; } Big;
        typedef struct __attribute__((packed)) { char c; uint32_t w; int lo : 5; uint64_t hi : 35; } Odd;
        #define APART static __attribute__((noinline))
        APART Pair flip(Pair p) { return (Pair){p.y, p.x}; }
        APART Big bump(Big b, int k) { b.v[k] += b.tag; return b; }
        APART Odd twist(Odd o) { o.hi += o.lo; o.lo = o.w; return o; }
        uint32_t f(uint32_t a, uint32_t b) {
            Big big = {{a, b, 3}, b}, other = bump(big, a % 9);
            Odd odd = twist((Odd){1, a, b, (uint64_t)a * 5});
            return (int)flip((Pair){a % 99, b % 77}).x + big.v[1] + other.v[b % 9] + odd.lo + (odd.hi >> 20);
        }""",
    "arrays that share the stack": """
        #define MIX(k) { uint32_t t[700]; for (int j = 0; j < 700; j++) t[j] = a * j + k; a = t[b % 700]; }
        uint32_t f(uint32_t a, uint32_t b) {
            uint32_t kept[40];
            for (int j = 0; j < 40; j++) kept[j] = b + j;
            MIX(1) MIX(a)
            return a + kept[a % 40];
        }""",
    "many arguments": """
        #include <stdarg.h>
        __attribute__((noinline)) uint32_t wide(int a, char b, int c, int64_t d, int e, int g, int64_t h,
                                                short j, float k, uint32_t m) {
            return a + 2u * b + 3u * c + (d >> 9) + 5u * e + 7u * g + (h >> 31) + j + (int)k + 11 * m;
        }
        static uint32_t total(int count, ...) {
            va_list list; va_start(list, count);
            uint32_t sum = 0;
            while (count--) { sum = sum * 3 + va_arg(list, int); sum += (int)va_arg(list, double); }
            va_end(list);
            return sum;
        }
        uint32_t f(uint32_t a, uint32_t b) {
            return wide(a, b, a ^ b, a * 99ll, 5, b, b * -77ll, a, b & 255, a) + total(2, a, 2.5, b, a / 4.0);
        }""",
    "recursion, goto and variable arrays": """
        static uint32_t fib(uint32_t n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
        uint32_t f(uint32_t a, uint32_t b) {
            uint32_t sum = fib(a % 9), k = b % 5;
            if (a & 1) goto middle;
            while (k < 9) { sum += k; middle: sum *= 3; k++; }
            for (int round = 1; round < 4; round++) {
                uint32_t n = b % 7 + round, cells[n];
                for (k = 0; k < n; k++) cells[k] = fib(k) + a;
                sum += cells[a % n];
            }
            _Alignas(64) volatile char line[3] = {a};
            return sum + (uintptr_t)line % 64 + line[0];
        }""",
    "memory functions": """
        void *memcpy(void *, const void *, unsigned);
        uint32_t f(uint32_t a, uint32_t b) {
            uint8_t x[200] = {0}, z[37];
            for (int k = 0; k < 37; k++) z[k] = a * k;
            memset(x + 3, b, 21); memset(x + 30, a, b % 50);
            memcpy(x + 90, z, 37); memcpy(x + 130, z + 1, a % 30);
            memmove(x + 95, x + 91, 27); memcpy(x + 1, &b, 3);
            uint32_t sum = memcmp(x + 90, z, b % 9) == 0;
            for (int k = 0; k < 200; k++) sum = sum * 31 + x[k];
            return sum;
        }""",
    "vectors": """
        #define VECTOR(name, type, n) typedef type name __attribute__((ext_vector_type(n)))
        VECTOR(f4, float, 4); VECTOR(i4, int, 4); VECTOR(u8, unsigned, 8); VECTOR(b16, uint8_t, 16);
        VECTOR(s8, short, 8); VECTOR(f3, float, 3); VECTOR(l2, int64_t, 2); VECTOR(c8, char, 8);
        VECTOR(d4, double, 4); VECTOR(u4, unsigned, 4);
        static __attribute__((noinline)) f4 scaled(f4 v, f3 w) { return v.wzyx / (w.xyzx + 1.5f) - v; }
        uint32_t f(uint32_t a, uint32_t b) {
            u4 u = (u4){a, b, a ^ b, 7} * 2654435761u;
            i4 v = (i4)u;
            f4 x = scaled(__builtin_convertvector(v >> 20, f4), (f3){a & 7, b & 3, 2});
            b16 bytes = (b16)v; s8 shorts = (s8)v;
            bytes = (bytes > (b16)(uint8_t)b ? bytes >> 3 : bytes * bytes) ^ bytes.sfedcba9876543210;
            shorts = __builtin_elementwise_min(shorts, (s8)(short)a) >> ((s8)(short)b & 15);
            u8 wide = __builtin_convertvector(shorts, u8) + __builtin_convertvector(bytes.even, u8);
            c8 narrow = __builtin_convertvector(wide >> 3, c8);
            l2 pair = (l2)v >> 5; d4 d = __builtin_convertvector(x, d4) * 0.3;
            u += (u4)((x < 3) & (v > 0)) + (u4)__builtin_convertvector(x, i4) + u % (wide.lo | 1) + (u4)pair;
            u[a & 3] = narrow[b & 7] + (int)d.z;
            return __builtin_reduce_xor(u) + __builtin_reduce_max(wide);
        }""",
    "register pressure": """
        #define EACH(do) do(0) do(1) do(2) do(3) do(4) do(5) do(6) do(7) do(8) do(9) do(a) do(b) do(c) do(d)
        typedef uint32_t words __attribute__((vector_size(64)));
        #define START(k) uint32_t p##k = a * 0x##k##1, q##k = b ^ 0x##k##3, r##k = a; words w##k = {a, b};
        #define STEP(k) p##k += q##k * t; q##k ^= r##k >> 3; r##k += t = p##k; w##k = w##k * t + q##k;
        #define FOLD(k) t += p##k ^ q##k ^ r##k ^ w##k[0x##k];
        uint32_t f(uint32_t a, uint32_t b) {
            uint32_t t = 1;
            EACH(START)
            for (uint32_t k = 0; k <= a % 3; k++) { EACH(STEP) }
            EACH(FOLD)
            return t;
        }""",
}
DRIVER = """
    BLOBKIT_KERNEL(args) {
        const uint32_t *a = bk_data(args, 0), *b = bk_data(args, 1);
        uint32_t *y = bk_data(args, 2);
        for (unsigned i = 0; i < bk_count(args, 2); i++) y[i] = f(a[i], b[i]);
    }"""


@pytest.mark.parametrize("level", ["0", "2"])
@pytest.mark.parametrize("feature", FEATURES)
def test_matches_the_host_build(feature, level):
    text, inputs = FEATURES[feature] + DRIVER, [random_words(203, 1), random_words(203, 2)]
    result, _ = emulate(compiled(text, level).kernel, inputs, inputs[0])
    np.testing.assert_array_equal(result, on_host(text, inputs, inputs[0]))
