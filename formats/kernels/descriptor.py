"""The tensor descriptor that a kernel receives: `sw_params::MemRefData` in Intel's npu_compiler."""

from __future__ import annotations

import construct as c

from blobkit.formats.layout import Record

_AFTER_DATA = (
    "is_static" / c.Int32ul,
    "rank" / c.Int32ul,
    "dims" / c.Int32ul,  # address of i32[rank], innermost first
    "strides" / c.Int32ul,  # address of i64[rank], in bits, innermost first
    "dtype" / c.Int32ul,
    "order" / c.Int64ul,
    "location" / c.Int32ul,
)
# OpenVINO 2026.2.1 and earlier write the narrow layout; later releases widened the data address.
NARROW_DESCRIPTOR = Record("tensor descriptor", 0x24, "data" / c.Int32ul, *_AFTER_DATA)
WIDE_DESCRIPTOR = Record("tensor descriptor", 0x28, "data" / c.Int64ul, *_AFTER_DATA)
DESCRIPTORS = {layout.size: layout for layout in (NARROW_DESCRIPTOR, WIDE_DESCRIPTOR)}
DEFAULT_DESCRIPTOR_SIZE = WIDE_DESCRIPTOR.size

DIM = c.Int32sl
STRIDE = c.Int64sl
MAX_RANK = 15
LOCATION_DDR = 1
LOCATION_CMX = 2

KERNEL_DTYPES = {
    0: "f64",
    1: "f32",
    2: "f16",
    4: "u64",
    5: "u32",
    6: "u16",
    7: "u8",
    8: "i64",
    9: "i32",
    10: "i16",
    11: "i8",
    12: "i4",
    15: "bf16",
    18: "nf4",
}
KERNEL_DTYPE_CODES = {name: code for code, name in KERNEL_DTYPES.items()}


def c_definitions(descriptor_size: int) -> tuple[str, ...]:
    """The macros, as NAME=VALUE, through which the kernel headers learn this layout."""
    layout = DESCRIPTORS[descriptor_size]
    fields = ("data", "rank", "dims", "strides", "dtype")
    return (
        f"BLOBKIT_DESCRIPTOR_BYTES={layout.size}",
        *(f"BLOBKIT_DESCRIPTOR_{field.upper()}={layout.offset(field)}" for field in fields),
        *(f"BLOBKIT_DTYPE_{name.upper()}={code}" for code, name in KERNEL_DTYPES.items()),
    )
