"""Intel's compiler computes FP32 operations in FP16, unless an option names their type."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

_MODE_PARAMETERS = "NPU_COMPILATION_MODE_PARAMS"
_KEEP_PRECISION = "compute-layers-with-higher-precision="
# Where the compiler's own name for an operation is not OpenVINO's.
_INTERNAL_NAMES = {
    "SquaredDifference": ("SquaredDiff",),
    "Softmax": ("SoftMax",),
    "Relu": ("ReLU",),
    "MVN": ("MVN", "MVN6"),
}


def keeping_f32(operations: Iterable[str], config: Mapping[str, str] | None = None) -> dict[str, str]:
    """`config`, with these types of operation added to those that it keeps in FP32."""
    config = dict(config or {})
    kept = {name for operation in operations for name in _INTERNAL_NAMES.get(operation, (operation,))}
    if not kept:
        return config
    parameters = config.get(_MODE_PARAMETERS, "").split()
    for parameter in (one for one in parameters if one.startswith(_KEEP_PRECISION)):
        kept.update(parameter.removeprefix(_KEEP_PRECISION).split(","))
    others = (one for one in parameters if not one.startswith(_KEEP_PRECISION))
    return config | {_MODE_PARAMETERS: " ".join([*others, _KEEP_PRECISION + ",".join(sorted(kept))])}


def kept_in_f32(config: Mapping[str, str]) -> list[str]:
    """The types of operation that `config` keeps in FP32, by the compiler's own names."""
    named = (one for one in config.get(_MODE_PARAMETERS, "").split() if one.startswith(_KEEP_PRECISION))
    return [name for one in named for name in one.removeprefix(_KEEP_PRECISION).split(",")]
