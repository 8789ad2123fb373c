import numpy as np

import blobkit as npu
from blobkit.formats.dtypes import numpy_dtype


def tensor(name, shape, dtype="f16"):
    return npu.input(name, shape=shape, dtype=dtype)


def small_inputs(program, seed=0):
    """Whole numbers, so that FP16 is exact; FP32 gets a part that FP16 would lose."""
    generator = np.random.default_rng(seed)
    return {
        one.name: (generator.integers(1, 9, one.shape) + (2**-14 if one.dtype == "f32" else 0)).astype(
            numpy_dtype(one.dtype)
        )
        for one in program.input_contracts
    }


def assert_computes(inputs, outputs, reference, compiler="offline", **options):
    """`reference` takes the inputs in FP64. The results must be its own, rounded to their types."""
    program = npu.compile(npu.Graph(inputs, outputs), compiler=compiler, backend="emulator", **options)
    assert program.blob.verify() == []
    given = small_inputs(program)
    expected = reference(*(array.astype(np.float64) for array in given.values()))
    results = program.run(given).values()
    for got, wanted in zip(results, expected if isinstance(expected, tuple) else [expected], strict=True):
        np.testing.assert_allclose(got, np.asarray(wanted).astype(got.dtype), rtol=3e-7)
    return program


def build(inputs, outputs, chip="3720", compiler="offline"):
    program = npu.compile(npu.Graph(inputs, outputs), compiler=compiler, chip=chip, backend="emulator")
    assert program.blob.verify() == []
    return program


def run(program, *arrays):
    names = [one.name for one in program.input_contracts]
    return list(program.run(dict(zip(names, arrays, strict=True))).values())
