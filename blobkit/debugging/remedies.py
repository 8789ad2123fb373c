"""The next step for a wrong layer. What can be tried is tried, on the whole model."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence

from blobkit._base.progress import log
from blobkit.debugging import causes
from blobkit.debugging.layers import Layer, LayeredModel, Values
from blobkit.debugging.report import NextStep
from blobkit.debugging.searching import Culprit
from blobkit.faults.finding import KnownFault
from blobkit.intel.precision import keeping_f32

# Whether the model passes with this configuration of Intel's compiler, and without this selector's kernel.
Attempt = Callable[[Mapping[str, str], str | None], bool]

_FLOAT_CAUSES = (causes.OVERFLOW, causes.FLUSHED, causes.ROUNDING, causes.UNKNOWN)
_ADVICE = {
    causes.OVERFLOW: "Scale its values down in the model",
    causes.FLUSHED: "Scale its values up in the model",
    causes.NARROWED: "Keep its integers smaller",
    causes.DROPPED: "Widen its range, or clip its input in the model",
    causes.ROUNDING: "Allow more with --atol and --rtol",
}


def next_step(
    model: LayeredModel,
    culprit: Culprit,
    cause: str,
    exact: Values,
    config: Mapping[str, str],
    passes: Attempt,
) -> NextStep:
    layer = culprit.layer
    if layer.selector is not None:
        return _for_kernel(layer, cause, config, passes)
    has_f32 = any(model.tensors[name].dtype == "f32" for name in (*layer.inputs, *layer.outputs))
    tried = []
    for operations in _kept_in_fp32(model, culprit, exact) if cause in _FLOAT_CAUSES and has_f32 else ():
        changed = keeping_f32(operations, config)
        if changed in tried or changed == config:
            continue
        tried.append(changed)
        log.info("Trying %s in FP32", ", ".join(sorted(operations)))
        if passes(changed, None):
            flags = " ".join(f"--config {shlex.quote(f'{key}={value}')}" for key, value in changed.items())
            text = (
                f"Keep {', '.join(sorted(operations))} in FP32: compile with {flags}. The model then passes."
            )
            return NextStep(text, True, changed)
    kernel = f"your own kernel, which `compile --stub {shlex.quote(layer.name)}` starts"
    text = f"{_ADVICE[cause]}, or give it {kernel}." if cause in _ADVICE else f"Give it {kernel}."
    return NextStep(f"Keeping it in FP32 did not mend the model. {text}" if tried else text)


def citing(step: NextStep, known: Sequence[KnownFault]) -> NextStep:
    """A remedy that was seen to work comes before the catalogue's."""
    if not known or step.verified:
        return step
    return NextStep(
        f"It is like {known[0]}. For an ONNX model, compile with --generate-missing. Or else: {step.text}"
    )


def _for_kernel(layer: Layer, cause: str, config: Mapping[str, str], passes: Attempt) -> NextStep:
    fix = "Let the kernel work in FP32" if cause in (causes.OVERFLOW, causes.FLUSHED) else "Fix the kernel"
    text = f"{fix} of {layer.selector}; `blobkit probe` finds a small input that it fails on."
    if layer.match.stand_ins:
        return NextStep(text)
    log.info("Trying the model without that kernel")
    if passes(config, layer.selector):
        return NextStep(f"{text} Without it, the model passes.", True)
    return NextStep(f"{text} The model does not pass without it either.")


def _kept_in_fp32(model: LayeredModel, culprit: Culprit, exact: Values) -> Iterator[set[str]]:
    """First the layer and those that share its values beyond FP16's range, and then their neighbours too."""

    def is_beyond(name: str) -> bool:
        if exact[name].dtype.kind != "f":
            return False
        largest = causes.peak(exact[name])
        return largest > causes.LARGEST_HALF or 0 < largest < 16 * causes.SMALLEST_NORMAL_HALF

    def beside(layers: set[Layer], is_shared: Callable[[str], bool]) -> set[Layer]:
        names = set(filter(is_shared, {name for layer in layers for name in (*layer.inputs, *layer.outputs)}))
        return layers | {one for one in model.layers if not names.isdisjoint((*one.inputs, *one.outputs))}

    def operations(layers: set[Layer]) -> set[str]:
        return {op for layer in layers if layer.selector is None for op in layer.operations} - {"Convert"}

    layers = {culprit.layer, *culprit.fused}
    while (wider := beside(layers, is_beyond)) != layers:
        layers = wider
    yield operations(layers)
    yield operations(beside(layers, lambda name: True))
