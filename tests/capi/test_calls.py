"""The C functions give what the Python API gives, and a status for everything else."""

import json
import re
from ctypes import byref, c_void_p

import numpy as np
import pytest

import blobkit
from blobkit import samples
from blobkit.capi.server import Status
from blobkit.formats.kernels.kernel_elf import read_kernel_elf
from tests.capi.binding import Failure, prototypes
from tests.evidence import ROOT

CARRIER = samples.ABS_F32.read_bytes()
X = np.linspace(-8, 8, 2048, dtype=np.float32)
SCALE = b"""#include <blobkit/kernel.h>
BLOBKIT_KERNEL(args) {
    const float *x = bk_data(args, 0);
    float *y = bk_data(args, 1);
    for (unsigned i = 0; i < bk_count(args, 1) + EXTRA; i++) y[i] = x[i] * FACTOR;
}
"""
TRIPLE = ["FACTOR=3", "EXTRA=0"]


def test_the_statuses_agree_everywhere(library):
    declared = {
        name: int(value) for name, value in re.findall(r"^ +BLOBKIT_(\w+) = (\d+)", library.header, re.M)
    }
    assert declared == {status.name: status.value for status in Status}
    assert [library.status_name(value) for value in Status] == [f"BLOBKIT_{n}".encode() for n in declared]
    assert library.status_name(-1) == b"an unknown status"
    assert f"#define BLOBKIT_API_VERSION {library.api_version()}\n" in library.header


def test_compile_patch_and_run(session):
    elf = session.call("compile_kernel", SCALE + b"\0", define=TRIPLE, descriptor_size="0x28")
    assert read_kernel_elf(elf).notes.descriptor_size == 0x28
    patched = session.call("patch", CARRIER, elf, group=0)
    assert patched == blobkit.open(CARRIER).patch(elf).to_bytes()
    np.testing.assert_array_equal(session.run_once(patched, X), X * 3)


def test_inspect(session):
    assert json.loads(session.call("inspect", CARRIER)) == json.loads(
        json.dumps(blobkit.open(CARRIER).inspect())
    )


def test_ports_and_two_inputs(library, session):
    path = ROOT / "tests/data/maximum_row.blob"
    blob, program = blobkit.open(path), session.load(path.read_bytes())
    assert library.program_backend(program) == b"emulator"
    for kind, ports in (("input", blob.inputs), ("output", blob.outputs)):
        assert getattr(library, f"program_{kind}_count")(program) == len(ports)
        *found, past = (getattr(library, f"program_{kind}")(program, i) for i in range(len(ports) + 1))
        assert past is None
        for port, ours in zip(ports, found, strict=True):
            shape = tuple(library.port_dimension(ours, axis) for axis in range(library.port_rank(ours) + 1))
            names = (library.port_name(ours).decode(), library.port_dtype(ours).decode())
            assert (*names, shape, library.port_size(ours)) == (
                port.name,
                port.dtype,
                (*port.shape, 0),
                port.nbytes,
            )
    generator = np.random.default_rng(0)
    for _ in range(2):
        a, b = (generator.normal(size=port.shape).astype(np.float16) for port in blob.inputs)
        np.testing.assert_array_equal(session.run(program, [a, b], [np.zeros_like(a)])[0], np.maximum(a, b))
    library.program_release(program)


def test_warnings_come_with_a_success_and_do_not_linger(session):
    session.call("compile_kernel", b"void controlled_act(unsigned p) { p == 1; }", name="é.c")
    assert session.message.startswith("é.c:1:37: warning:")
    session.call("inspect", CARRIER)
    assert session.message == ""


@pytest.mark.parametrize(
    ("call", "buffers", "options", "expected"),
    [
        ("inspect", [b"not a blob" * 10], {}, "UNKNOWN_FORMAT"),
        ("inspect", [None], {}, "UNKNOWN_FORMAT"),
        ("inspect", [CARRIER[:2000]], {}, "DAMAGED"),
        ("inspect", [CARRIER], {"colour": 1}, "INVALID_ARGUMENT: this call has no option 'colour'"),
        ("compile_kernel", [b"\nint x = y;"], {}, r"COMPILE_FAILED: .*\nkernel.c:2:9: error"),
        ("compile_kernel", [CARRIER], {}, "UNKNOWN_FORMAT: this is not C source"),
        ("compile_kernel", [SCALE], {"descriptor_size": 7}, "UNSUPPORTED"),
        ("compile_kernel", [SCALE], {"fast_math": "maybe"}, "INVALID_ARGUMENT: .*\nGive 0 or 1"),
        ("patch", [CARRIER, SCALE], {"group": "first"}, "INVALID_ARGUMENT: .*\nGive a whole number"),
        ("patch", [CARRIER, SCALE], {"group": 9}, "INVALID_ARGUMENT"),
        ("patch", [CARRIER, SCALE], {"movi_dll_dir": "no such folder"}, "MISSING_TOOL: .*no such folder"),
        ("program_load", [CARRIER], {"backend": "gpu"}, "INVALID_ARGUMENT: unknown backend"),
        ("compile_graph", [b"junk", None], {}, "UNKNOWN_FORMAT: the model: "),
        ("compile_graph", [b"<net/>", None], {"shape": "1,2"}, "INVALID_ARGUMENT: .*\nWrite NAME="),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_failures(session, call, buffers, options, expected):
    with pytest.raises(Failure, match=f"^BLOBKIT_{expected}"):
        session.handle_from(call, *buffers, **options)


def test_a_fault_leaves_the_outputs_and_its_message_survives_clean_up(library, session):
    program = session.load(session.call("patch", CARRIER, SCALE, define=["FACTOR=1", "EXTRA=4000"]))
    y = np.full_like(X, 7)
    with pytest.raises(Failure, match=r"^BLOBKIT_KERNEL_FAULT"):
        session.run(program, [X], [y])
    message = session.message
    library.program_release(program)
    assert session.message == message != ""
    assert (y == 7).all()


def test_tensors_of_the_wrong_size_or_number(library, session):
    program = session.load(CARRIER)
    for inputs, outputs in (([X[1:]], [X.copy()]), ([X], [X[1:].copy()]), ([], [X.copy()]), ([X], [])):
        with pytest.raises(Failure, match=r"^BLOBKIT_INVALID_ARGUMENT: ."):
            session.run(program, inputs, outputs)
    assert library.program_run(program, None, None, 1, None, None, 1) == Status.INVALID_ARGUMENT
    library.program_release(program)


def test_every_function_survives_null(library, session):
    functions = prototypes(library.header)
    assert len(functions) == library.header.count("\nBLOBKIT_API ")
    for result, name, _ in functions:
        function = getattr(library, name)
        returned = function(*(kind() for kind in function.argtypes))
        assert "status " not in result or returned == Status.INVALID_ARGUMENT, name
    assert library.inspect(session.handle, None, 9, None, byref(c_void_p())) == Status.INVALID_ARGUMENT
    assert library.inspect(session.handle, CARRIER, len(CARRIER), None, None) == Status.INVALID_ARGUMENT
