"""Which of Intel's known faults does this release have?

Each entry of the catalogue has a minimal model. It is compiled, run, and compared with ONNX's reference or
ONNX Runtime. --only takes names, with commas. --repair also runs each faulty one with --generate-missing.
"""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from blobkit._base.errors import BlobkitWarning, InputError, KernelFault, MissingToolError
from blobkit.faults.catalogue import FAULTS
from blobkit.faults.entries import Case, Fault
from blobkit.graph.converting import import_extra, import_openvino
from blobkit.graph.unhandled import UnhandledNodes
from blobkit.intel.flags import format_build_flags
from blobkit.intel.precision import keeping_f32
from blobkit.probes.discovery import Findings, Lab
from blobkit.probes.tables import Table
from blobkit.programs.models import compile_model
from blobkit.programs.program import Program

_HEADER = '<ir_version: 10, opset_import: ["": {opset}]> case '
_TOLERANCE = 0.05  # as a share of the largest value; every fault is far beyond it


def catalogue_table(faults: Sequence[Fault] = FAULTS) -> Table:
    """The manual holds this as Markdown."""
    rows = [
        [
            one.name,
            ", ".join(one.operators),
            one.condition,
            one.effect,
            ", ".join(one.chips),
            ", ".join([*one.seen_in, *(f"not {release}" for release in one.absent_from)])
            + ("; also on a device" if one.seen_on_device else ""),
            one.evidence,
        ]
        for one in faults
    ]
    return Table(
        "The catalogue", ("Name", "Operators", "When", "Effect", "Chips", "Seen in", "In the blob"), rows
    )


def _model_and_inputs(case: Case) -> tuple[Any, list[Any]]:
    onnx = import_extra("onnx")
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(_HEADER.format(opset=case.opset) + case.graph)
    for name, shape in case.weights.items():
        weights = random.normal(0, shape[0] ** -0.5, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    inputs = []
    for one in model.graph.input:
        port = one.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(port.elem_type)
        values: Any = random.normal(0, case.magnitude, [dim.dim_value for dim in port.shape.dim])
        if dtype.kind == "f":
            with np.errstate(over="ignore"):  # one case wants infinities
                values = values.astype(np.float16)
        else:  # never 0, which may be a divisor
            values = np.ceil(np.abs(values)) * (np.sign(values) if dtype.kind == "i" else 1)
        inputs.append(np.asarray(case.given.get(one.name, values), dtype))
    return model, inputs


def _outcome(lab: Lab, case: Case, repair: bool) -> tuple[Program | None, str]:
    """The outcome is "right", "wrong", "refused" or "not judged"."""
    from blobkit.generating.references import answers
    from blobkit.oracle.errors import NotModelled

    model, inputs = _model_and_inputs(case)
    answer = next(answers(model, inputs), None)
    if answer is None:
        raise MissingToolError("no reference runs a case", 'Install the extra: `pip install ".[generate]"`.')
    flags = format_build_flags(keeping_f32(case.keep_in_fp32))
    tools = {key: getattr(lab, key) for key in ("chip", "compiler", "openvino", "toolchain", "backend")}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", BlobkitWarning)
        path = Path(folder, "case.onnx")
        path.write_bytes(model.SerializeToString())
        if case.as_ir:
            openvino = import_openvino()
            converted = openvino.Core().read_model(path)
            path = path.with_suffix(".xml")
            openvino.save_model(converted, path, compress_to_fp16=False)
        try:
            program = compile_model(path, generate_missing=repair, build_flags=flags, **tools)
        except UnhandledNodes:
            return None, "refused"
        release = program._origin.openvino
        lab.used(f"Intel's compiler for NPU{program.blob.chip} ({release or program.compiler})")
        try:
            lab.used(program.backend)
            (got,) = program.run(
                dict(zip((one.name for one in model.graph.input), inputs, strict=True))
            ).values()
        except NotModelled:
            return program, "not judged"
        except KernelFault:
            return program, "wrong"
        finally:
            program.close()
    expected = answer[1][0].astype(np.float64)
    allowed = _TOLERANCE * np.abs(expected).max() if got.dtype.kind == "f" else 0
    return program, "right" if (np.abs(got - expected) <= allowed).all() else "wrong"


def run(lab: Lab, *, only: str = "", repair: bool = False) -> Findings:
    by_name = {one.name: one for one in FAULTS}
    names = [name.strip() for name in only.split(",")] if only else list(by_name)
    for name in names:
        if name not in by_name:
            raise InputError(f"the catalogue has no entry {name!r}", f"It has: {', '.join(by_name)}.")
    results = []
    for name in lab.track(names, "Running the cases"):
        program, stock = _outcome(lab, by_name[name].case, repair=False)
        is_warned = program is not None and any(one.name == name for one in program.known_faults)
        repaired = _outcome(lab, by_name[name].case, repair=True)[1] if repair and stock == "wrong" else None
        results.append({"name": name, "stock": stock, "predicted": is_warned, "repaired": repaired})
    rows = [
        [one["name"], one["stock"], "wrong" if one["predicted"] else "", one["repaired"] or ""]
        for one in results
    ]
    judged = [one for one in results if one["stock"] != "not judged"]
    changed = [str(one["name"]) for one in judged if (one["stock"] == "wrong") != one["predicted"]]
    answer = f"{sum(one['stock'] == 'wrong' for one in results)} of {len(results)} cases come out wrong. "
    answer += f"The catalogue is off for {', '.join(changed)}." if changed else "The catalogue says the same."
    chosen = [by_name[name] for name in names]
    return Findings(
        answer,
        [Table("Cases", ("Name", "Result", "Catalogue", "Repaired"), rows)],
        {"results": results, "catalogue": [one.to_json() for one in chosen]},
        bool(changed),
    )
