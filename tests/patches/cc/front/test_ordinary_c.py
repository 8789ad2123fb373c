"""Standard headers and tables without `const` work as they do on the host."""

import numpy as np
import pytest

from blobkit._base.errors import CompileError
from tests.patches.cc.support import compiled, elementwise, emulate, on_host

HEADERS = """alloca assert complex ctype errno fenv float inttypes iso646 limits math stdalign stdarg stdbool
    stddef stdint stdio stdlib stdnoreturn string tgmath time"""
INCLUDES = "".join(f"#include <{name}.h>\n" for name in HEADERS.split())
CLASSES = [
    "alnum",
    "alpha",
    "blank",
    "cntrl",
    "digit",
    "graph",
    "lower",
    "print",
    "punct",
    "space",
    "upper",
    "xdigit",
]
CODES = """E2BIG EAGAIN EBUSY EDOM EFAULT EILSEQ EINVAL EIO ENOENT ENOMEM ENOSPC
    ENOSYS ENOTSUP EOVERFLOW EPERM ERANGE"""
EVERY_HEADER = f"""{INCLUDES}
    static int rising(const void *a, const void *b) {{ return *(const int *)a - *(const int *)b; }}
    __attribute__((unused)) static void dump(int64_t x) {{ fprintf(stderr, "%" PRId64 " %d", x, errno); }}
    BLOBKIT_KERNEL(args) {{
        static const int codes[] = {{{", ".join(CODES.split())}}};
        const int *x = bk_data(args, 0);
        int *y = bk_data(args, 1);
        unsigned n = bk_count(args, 0);
        memcpy(y, x, n * sizeof *x);
        qsort(y, n, sizeof *y, rising);
        for (unsigned i = 0; i < n; i++) {{
            int c = x[i], next = c + 100;
            int *found = bsearch(&next, y, n, sizeof *y, rising);
            y[n + i] = {" + ".join(f"(!!is{name}(c) << {bit})" for bit, name in enumerate(CLASSES))};
            y[2 * n + i] = tolower(c) * 256 + toupper(c) + (codes[i % 16] << 16);
            y[3 * n + i] = (found ? found - y : EOF) + imaxabs(-c) * imaxdiv(c, 7).rem + fegetround();
            float complex z = conjf(CMPLXF(3 * c, 4 * c));
            y[4 * n + i] = lroundf(cabsf(z) + cimagf(z) + sqrt(4.0f * c * c) + cargf(cexpf(c % 3 * I)));
        }}
    }}"""


@pytest.mark.parametrize(("level", "fast_math"), [("0", False), ("2", False), ("2", True)])
def test_every_header(level, fast_math):
    x = np.random.default_rng(0).permutation(256).astype(np.int32)
    y = np.zeros(5 * x.size, np.int32)
    built = compiled(EVERY_HEADER, level, fast_math=fast_math)
    assert built.warnings == ()
    np.testing.assert_array_equal(emulate(built.kernel, [x], y)[0], on_host(EVERY_HEADER, [x], y))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("y[i] = getchar();", "can only call printf"),
        ("y[i] = (int)malloc(4);", "no heap"),
        ("y[i] = errno;", "'errno' is not available"),
        ("y[i] = clock();", "no clock"),
    ],
)
def test_what_a_kernel_cannot_have_is_explained(statement, message):
    with pytest.raises(CompileError, match=rf"kernel\.c:\d+: .*{message}"):
        compiled(elementwise("int", statement, declarations=INCLUDES))


TABLES = """
    static int table[] = {5, 6, 7, 8};
    int exported[] = {5, 6, 7, 8};
    static int *tables[] = {table, exported};
    static __attribute__((noinline)) int *at(int *p, int k) { return p + k; }
    static __attribute__((noinline)) void point(int **p) { *p = table; }
"""


@pytest.mark.parametrize("level", ["0", "2"])
@pytest.mark.parametrize(
    "statement",
    [
        "y[i] = table[a[i]];",
        "static int local[] = {5, 6, 7, 8}; int *p = local; y[i] = p[a[i]];",
        "y[i] = *at(tables[i & 1], a[i]);",
        "__builtin_memcpy(y + i, exported + a[i], 4);",
    ],
)
def test_a_table_that_is_never_written_needs_no_const(statement, level):
    x = np.int32([3, 0, 2])
    kernel = compiled(elementwise("int", statement, declarations=TABLES), level).kernel
    assert emulate(kernel, [x, x], x)[0].tolist() == [8, 5, 7]


@pytest.mark.parametrize(
    "write",
    [
        "table[i]++;",
        "*at(table, i) = 1;",
        "tables[i & 1][0] = 1;",
        "int *p; point(&p); p[i] = 1;",
        "struct { int *p; } s = {table}, t = s; t.p[i] = 1;",
        "__builtin_memset(table, 0, a[i]);",
        "int *(*f)(int *, int) = at; *f(table, i) = 1;",
    ],
)
def test_a_table_that_may_be_written_is_refused(write):
    with pytest.raises(CompileError, match="is a mutable global"):
        compiled(elementwise("int", write + "y[i] = table[a[i]];", declarations=TABLES), "0")
