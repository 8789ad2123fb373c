"""A fault that depends on data is caught before the device, or else the user hears that it could not be."""

from functools import cache

import numpy as np
import pytest

import blobkit
from blobkit import samples
from blobkit.formats.blob import BlobFile
from blobkit.formats.shave.assembler import assemble
from blobkit.formats.tasks.schedule import ActTask, DmaTask
from blobkit.oracle.emulator import Settings
from blobkit.running.preflight import preflight
from tests.data import BLOBS
from tests.data.later_chips import BLOBS as AFTER_CONVOLUTIONS
from tests.data.later_chips import FP32_BLOBS
from tests.device.kernels import inputs_for
from tests.device.make_blobs import QUANTISED
from tests.formats.readers.support import changed, with_tables_as_output
from tests.kernels import kernel

CONVERTED = {"3720": BLOBS["abs_converted"], **FP32_BLOBS}
FED_BY = {
    "a copy, 3720": samples.ABS_F16,
    **{f"a conversion, {chip}": path for chip, path in CONVERTED.items()},
    "the DPU, 3720": BLOBS["mlp"],
    **{f"the DPU, {chip}": path for chip, path in AFTER_CONVOLUTIONS.items()},
}


@cache
def overrunning(carrier, condition="x[i]"):
    """The blob with a kernel that writes just past its output where `condition` holds."""
    body = f"""const short *x = bk_data(args, 0);
    short *y = bk_data(args, 1);
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) {{
        y[i] = 0;
        if ({condition}) y[n] = 0;
    }}"""
    blob = blobkit.open(carrier)
    group = next(group for group in BlobFile(blob.to_bytes()).groups if group.signature == "(f16) -> f16")
    return BlobFile(blob.patch(kernel(body), group.index, toolchain="open").to_bytes())


def tried(blob):
    return preflight(blob, inputs_for(blob), Settings())


def first_task(blob, kind, condition):
    return next(task for task in blob.schedule.tasks if isinstance(task, kind) and condition(task))


def reads_the_input(blob):
    return first_task(blob, DmaTask, lambda task: blob.schedule.inputs[0].holds(task.source.span))


@pytest.mark.parametrize("feeder", FED_BY)
def test_an_overrun_that_depends_on_data_is_caught(feeder):
    with pytest.raises(blobkit.KernelFault, match=r"pre-flight: invocation.*write of 2 bytes") as caught:
        tried(overrunning(FED_BY[feeder]))
    assert "zeros" not in caught.value.advice


@pytest.mark.parametrize("chip", CONVERTED)
def test_the_kernel_sees_the_very_values_of_an_fp32_input(chip):
    blob = overrunning(CONVERTED[chip], "x[i] == 0x3E00")  # 1.5 in FP16
    x = np.ones(blob.metadata.inputs[0].shape, np.float32)
    assert preflight(blob, [x], Settings()) == ()
    x.flat[-1] = 1.5
    with pytest.raises(blobkit.KernelFault, match="past output 0"):
        preflight(blob, [x], Settings())


def test_a_warm_up_call_of_the_new_kernel_is_tried_too():
    blob = overrunning(AFTER_CONVOLUTIONS["4000"], "n == 1")
    warm_up = first_task(blob, ActTask, lambda task: task.kind == "warm-up")
    with pytest.raises(blobkit.KernelFault, match=f"pre-flight: {warm_up}:"):
        tried(blob)


def with_transfer(**fields):
    return lambda blob: changed(blob, reads_the_input(blob).site, **fields)


def with_unknown_range(blob):
    return changed(blob, blob.groups[0].invocations[0].range_site, type=3)


def with_intels_kernel_unrunnable(blob):
    text = blob.kernel(blob.groups[0].code).text
    return bytes(blob.raw).replace(text, b"\xfe" * len(text))


GAPS = {
    "compression with strides, 3720": (samples.ABS_F16, with_transfer(dec_en=1)),
    "type = 0x3 in its ACT range, 3720": (CONVERTED["3720"], with_unknown_range),
    "not an instruction, 3720": (CONVERTED["3720"], with_intels_kernel_unrunnable),
    "a table of storage elements, 3720": (QUANTISED, with_tables_as_output),
}
for chip, path in FP32_BLOBS.items():
    GAPS[f"weight preparation, {chip}"] = path, with_transfer(acceleration_cfg=3)
    GAPS[f"a tiled layout, {chip}"] = path, with_transfer(tile4_cfg=1)
    GAPS[f"an unknown conversion, {chip}"] = path, with_transfer(conversion_cfg=5)
    GAPS[f"a table of storage elements, {chip}"] = AFTER_CONVOLUTIONS[chip], with_tables_as_output


@pytest.mark.parametrize("gap", GAPS)
def test_what_cannot_run_is_named_and_the_kernel_is_still_tried(gap):
    carrier, spoil = GAPS[gap]
    (warning,) = tried(BlobFile(spoil(overrunning(carrier, "n == 0"))))
    assert gap.partition(",")[0] in warning
    assert "would still reach the device" in warning
    with pytest.raises(blobkit.KernelFault, match=r"(?s)past output 0.*zeros"):
        tried(BlobFile(spoil(overrunning(carrier, "n > 1"))))


def with_stock_code(*lines):
    """The Abs sample, whose kernel is these lines and still passes for Intel's."""
    blob = BlobFile(samples.ABS_F16.read_bytes())
    text = bytes(blob.kernel(blob.groups[0].code).text)
    code = assemble("\nNOP 8\n".join([*lines, "BRU.JMP i30", "NOP 6"])).text
    return BlobFile(bytes(blob.raw).replace(text, code.ljust(len(text), b"\0")))


@pytest.mark.parametrize("shift", [13, 24])
def test_a_stock_kernel_that_overflows_its_stack_is_stopped(shift):
    frame = ["LSU0.LDIL i1 1", f"IAU.SHL i1 i1 {shift}", "IAU.SUB i19 i19 i1", "LSU0.ST.32 i1 i19"]
    with pytest.raises(blobkit.KernelFault, match=r"(?s)pre-flight: .*stack overflow.*--custom.*not sent"):
        tried(with_stock_code(*frame))


def test_an_overflow_on_zeros_alone_and_other_stock_faults_do_not_stop_a_blob():
    first_word = ["LSU0.LD.32 i1 i18", "LSU0.LD.32 i1 i1", "CMU.CMZ.I32 i1"]
    blob = with_stock_code(*first_word, "IAU.INCS i19 -8000 || PEU.PC1C 1", "LSU0.STO.32 i1 i19 -4")
    x = np.ones(blob.metadata.inputs[0].shape, np.float16)
    assert preflight(blob, [x], Settings()) == ()
    with pytest.raises(blobkit.KernelFault, match="stack overflow"):
        preflight(blob, [0 * x], Settings())
    assert tried(with_stock_code("LSU0.LDIL i1 0", "LSU0.ST.32 i1 i1")) == ()


@pytest.mark.parametrize("chip", ["3720", "4000"])
def test_intels_inverse_is_stopped_at_the_size_that_lost_a_device(offline, chip):
    def inverse(size):
        x = blobkit.input("x", shape=(1, size, size), dtype="f16")
        y = blobkit.op("Inverse", x, adjoint=False, _shape=x.shape, _dtype="f16")
        return BlobFile(blobkit.compile(blobkit.Graph([x], [y]), chip=chip, compiler="offline").to_bytes())

    assert tried(inverse(16)) == ()
    with pytest.raises(blobkit.KernelFault, match="Intel's kernel inverse needs more stack"):
        tried(inverse(64))
