"""Run Intel's NPU4000 or NPU5010 code in the emulator, and compare with OpenVINO on the CPU.

python -m tests.oracle.later_chips.sweep 4000                  the models of cases.py
python -m tests.oracle.later_chips.sweep 4000 --only softmax   those whose names match
python -m tests.oracle.later_chips.sweep 4000 --corpus         the blob corpus instead
python -m tests.oracle.later_chips.sweep 4000 --pin            also pin the forms that passing models ran

Guessed forms run here, since this is what tests them.
"""

import argparse
import re
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from blobkit._base.errors import BlobkitError
from blobkit.formats import shave
from blobkit.formats.blob import BlobFile
from blobkit.formats.kernels.library import extract_kernels
from blobkit.formats.shave.isa import instruction_set
from blobkit.intel.offline import compile_ir, require_installation
from blobkit.oracle.emulator import Settings, emulate
from tests.evidence import SHARED
from tests.formats.shave.survey import LATER_CHIPS, kernels_of
from tests.oracle.later_chips.cases import all_cases

# FP16 alone moves these further from an FP32 reference; the NPU3720 blobs are off by as much.
CORPUS_TOLERANCES = {"softplus_f16_1x2048": 1e-2, "transformer_block": 4e-2}


class Verdict(NamedTuple):
    problem: str | None
    codes: frozenset = frozenset()  # the text of each kernel that ran
    forms: frozenset = frozenset()


def openvino():
    sys.modules["openvino_telemetry"] = None
    import openvino

    return openvino


def on_cpu(model, inputs):
    # Snippets, the CPU plugin's own fusing compiler, crashes on some attention blocks.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "SNIPPETS_MODE": "DISABLE"}
    return list(openvino().Core().compile_model(model, "CPU", settings)(inputs).values())


def largest_error(actual, expected):
    """Relative, and absolute below 1."""
    ours, theirs = (np.concatenate([np.ravel(x).astype("f8") for x in side]) for side in (actual, expected))
    with np.errstate(all="ignore"):
        errors = np.where(ours == theirs, 0, np.abs(ours - theirs) / np.maximum(np.abs(theirs), 1))
    return float(np.nan_to_num(errors, nan=np.inf).max())


def judge(blob, inputs, expected, tolerance):
    if [x.size for x in inputs] != [np.prod(port.shape) for port in blob.metadata.inputs]:
        return Verdict("the blob was not made from this model")
    arrays = [x.reshape(port.shape) for x, port in zip(inputs, blob.metadata.inputs, strict=True)]
    run = emulate(blob, arrays, Settings(profile=True))
    if (error := largest_error(run.outputs, expected)) > tolerance:
        return Verdict(f"off by {error:.2g}")
    isa, codes, forms = instruction_set(blob.chip), set(), set()
    for task, outcome in run.outcomes.items():
        codes.add(text := bytes(blob.kernel(task.code).text))
        for offset, count in outcome.profile.items():
            forms |= {
                slot.form for slot in isa.decode_packet(text, offset).slots if count.operations[slot.unit]
            }
    return Verdict(None, frozenset(codes), frozenset(forms))


def run_case(case, chip):
    return judge(*compiled_case(case, chip))


def compiled_case(case, chip):
    """The arguments of `judge`."""
    ov = openvino()
    parameters = [ov.opset15.parameter(x.shape, x.dtype.type) for x in case.inputs]
    model = ov.Model(case.build(ov.opset15, *parameters).outputs(), parameters)
    with tempfile.TemporaryDirectory() as folder:
        xml = Path(folder, "model.xml")
        ov.save_model(model, xml, compress_to_fp16=False)
        # OpenVINO numbers its nodes across models, which would defeat the compiler's cache.
        names = {}
        text = re.sub(
            rb'(?<=")[A-Za-z0-9]+_\d+',
            lambda m: names.setdefault(m[0], b"n%d" % len(names)),
            xml.read_bytes(),
        )
        weights = xml.with_suffix(".bin").read_bytes()
    blob = BlobFile(compile_ir(re.sub(rb"Model\d+", b"model", text), weights, chip=chip))
    return blob, case.inputs, on_cpu(model, case.inputs), case.tolerance


def corpus_case(path):
    """The arguments of `judge` for a blob of the corpus."""
    model = openvino().Core().read_model(path.parents[2] / "ir" / f"{path.stem}.xml")
    low, high = (-1, 1) if re.match("mlp|conv_|chain|transformer", path.stem) else (-4, 4)
    low = 0.1 if re.search("sqrt|log|power|divide", path.stem) else low
    rng = np.random.default_rng(1)
    inputs = [rng.uniform(low, high, tuple(x.shape)).astype(x.element_type.to_dtype()) for x in model.inputs]
    return BlobFile(path.read_bytes()), inputs, on_cpu(model, inputs), CORPUS_TOLERANCES.get(path.stem, 5e-3)


def trials(chip, corpus):
    """By name, functions that give a Verdict."""
    if not corpus:
        return {name: partial(run_case, case, chip) for name, case in all_cases().items()}
    paths = sorted((SHARED / "corpus").glob(f"2026.*/{chip}/*.blob"))
    return {f"{path.parts[-3]} {path.stem}": lambda path=path: judge(*corpus_case(path)) for path in paths}


def pin(chip, forms):
    """The two LSUs are alike, so a form that one has run is pinned for both."""
    proven = {(form.unit.name[:3], str(form.size_class), f"{form.value:x}") for form in forms}
    path = Path(shave.__file__).with_name(f"forms_{chip}.tsv")
    rows = [line.split("\t") for line in path.read_text().splitlines()]
    for row in rows:
        if (row[0][:3], row[1], row[3]) in proven:
            row[-1] = "pinned"
    path.write_text("".join("\t".join(row) + "\n" for row in rows), newline="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("chip", choices=LATER_CHIPS)
    parser.add_argument("--only", default="")
    parser.add_argument("--corpus", action="store_true")
    parser.add_argument("--pin", action="store_true")
    options = parser.parse_args()
    for form in instruction_set(options.chip).forms:
        object.__setattr__(form, "is_guess", False)
    verdicts = []
    for name, trial in trials(options.chip, options.corpus).items():
        if re.search(options.only, name):
            try:
                verdicts.append(trial())
            except BlobkitError as error:
                verdicts.append(Verdict(error.cause))
            if problem := verdicts[-1].problem:
                print(f"{name}: {problem}", flush=True)
    library = extract_kernels(require_installation().compiler_library)
    stock = {kernel.text for kernel in kernels_of(library, options.chip).values()}
    codes, forms = (set().union(*(verdict[part] for verdict in verdicts)) for part in (1, 2))
    passed = Counter(verdict.problem is None for verdict in verdicts)[True]
    print(f"{passed} of {len(verdicts)} pass, with {len(codes & stock)} of Intel's {len(stock)} kernels.")
    if options.pin:
        pin(options.chip, forms)


if __name__ == "__main__":
    main()
