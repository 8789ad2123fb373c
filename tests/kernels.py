"""Small C kernels, written on the spot."""

C_TYPES = {"f16": "__fp16", "f32": "float", "i8": "signed char", "u8": "unsigned char", "i16": "short"}
C_TYPES |= {"u16": "unsigned short", "i32": "int", "u32": "unsigned", "i64": "long long", "f64": "double"}


def kernel(body):
    return f"#include <blobkit/kernel.h>\nBLOBKIT_KERNEL(args) {{\n{body}\n}}\n".encode()


def elementwise(expression, inputs=("f16",), output=None, count="n"):
    """A kernel that stores `expression` of its inputs a, b, c... for each element i. It is on line 3."""
    last = len(inputs)
    values = " ".join(
        f"{C_TYPES[dtype].replace('__fp16', 'float')} {'abcdefgh'[k]} = "
        f"((const {C_TYPES[dtype]} *)bk_data(args, {k}))"
        f"[bk_count(args, {k}) == n ? i : bk_offset(args, {k}, {last}, i)];"
        for k, dtype in enumerate(inputs)
    )
    store = f"(({C_TYPES[output or inputs[0]]} *)bk_data(args, {last}))[i] = {expression};"
    return kernel(
        f"for (unsigned i = 0, n = bk_count(args, {last}); i < {count}; i++) {{ {values} {store} }}"
    )
