"""The carrier recipes that npunlock reports from hardware, on Intel's compiler.

The kernels' operands are read from the blob with pyelftools, so that nothing of blobkit's judges it.
"""

import io
import re
import struct

import pytest
from elftools.elf.elffile import ELFFile

import blobkit.graph as g
from tests.graph.helpers import tensor

DESCRIPTOR_TYPES = {1: "f32", 2: "f16", 5: "u32", 6: "u16", 7: "u8", 9: "i32", 10: "i16", 11: "i8"}
DESCRIPTOR_SIZE, DTYPE_OFFSET = 0x28, 0x18
ROW, ONE, BLOCK, COLUMN, LINE = (1, 32), (1, 1), (4, 8), (4, 1), (1, 8)


def recipes(carrier, dtypes, *shape_lists, **attrs):
    return [(carrier, dtype, shapes, attrs) for dtype in dtypes.split() for shapes in shape_lists]


RECIPES = [
    *recipes("Abs", "f16 f32", [ROW], [(1, 2048)], [BLOCK]),
    *recipes("Abs", "i32 i16 i8", [ROW]),
    *recipes("Maximum", "f16", [ROW, ROW], [ROW, ONE], [BLOCK, LINE]),
    *recipes("Maximum", "i16", [ROW, ROW]),
    *recipes("Minimum", "i32", [ROW, ROW]),
    *recipes("Subtract", "f32 u16 u32 i8", [ROW, ROW]),
    *recipes("Subtract", "f32 u16 u32", [BLOCK, LINE]),
    *recipes("Subtract", "f16 f32 u16 u32", [ONE, ROW], [COLUMN, BLOCK], [BLOCK, COLUMN]),
    *recipes("Subtract", "u16 u32", [ROW, ONE]),
    *recipes("FakeQuantize", "f16", [(1, 16)] * 5, levels=256),
    *recipes("FakeQuantize", "f16", [ROW] + [ONE] * 4, [BLOCK] + [COLUMN] * 4, levels=16),
    *recipes("FakeQuantize", "f16", [ROW] * 2 + [ONE] * 3, [BLOCK] * 2 + [COLUMN] * 3, levels=16),
    *recipes("Convert", "f32", [ROW], destination_type="f16"),
    *recipes("Convert", "f16 u8", [ROW], destination_type="f32"),
]


@pytest.mark.parametrize(("carrier", "dtype", "shapes", "attrs"), RECIPES, ids=lambda value: str(value))
def test_a_recipe_is_a_kernel_of_the_stated_types(offline, carrier, dtype, shapes, attrs):
    inputs = [tensor(*shape, dtype=dtype, name=f"x{index}") for index, shape in enumerate(shapes)]
    output = g.custom(*inputs, source=b"", carrier=carrier, _name="mine", **attrs)
    ir = g.serialize_ir(g.Graph(inputs, [output]))
    config = {"PERF_COUNT": "YES"} | ({"EXECUTION_MODE_HINT": "ACCURACY"} if output.dtype == "f32" else {})
    elf = ELFFile(io.BytesIO(offline.compile_ir(ir.xml, ir.weights, config=config)))
    sections = {section.name: section for section in elf.iter_sections()}

    # A widening Convert before an output is merged into that output, and takes its name.
    name = b"Result_0" if attrs.get("destination_type") == "f32" else b"mine"
    tasks = set(re.findall(rb"(\w+)\?t_(?!Parameter|Const)", sections[".profiling"].data()))
    assert name in tasks <= {name, b"Result_0"}
    assert ".text.DPUInvariants" not in sections
    parameters = sections[".text.KernelParams"].data()
    offsets = [DTYPE_OFFSET + DESCRIPTOR_SIZE * index for index in range(len(inputs) + 1)]
    first_kernel = [DESCRIPTOR_TYPES[struct.unpack_from("<I", parameters, at)[0]] for at in offsets]
    assert first_kernel == [dtype] * len(inputs) + [output.dtype]
