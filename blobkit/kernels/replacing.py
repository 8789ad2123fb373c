"""Putting kernels in the place of a model's nodes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from blobkit._base.errors import InputError, warn
from blobkit._base.files import StrPath
from blobkit._base.jobs import job
from blobkit._base.progress import log
from blobkit.graph import NUMPY_TYPES, Graph, Tensor, TensorSpec, constant, custom, op
from blobkit.graph.hints import Hint, make_hint
from blobkit.graph.selection import Selection, replace_with_custom, select
from blobkit.graph.tensor import CONSTANT
from blobkit.graph.unhandled import size_needed
from blobkit.kernels import signatures
from blobkit.kernels.objects import CompiledKernel, KernelSpec
from blobkit.kernels.source import kernel_of
from blobkit.kernels.standalone import run_on_host
from blobkit.kernels.usage import Usage, usage_of

Kernel = KernelSpec | CompiledKernel | bytes | StrPath
Replacements = Mapping[str, Kernel | Callable[..., Any] | Mapping[str, Any]]


@dataclass(frozen=True)
class Replacement:
    """One entry of `compile_model`'s mapping."""

    selector: str
    kernel: Any
    hint: Hint = field(default_factory=Hint)
    options: Mapping[str, Any] = field(default_factory=dict)  # the keywords of `replace_nodes`

    @classmethod
    def of(cls, selector: str, given: Any) -> Replacement:
        options = dict(given) if isinstance(given, Mapping) else {"kernel": given}
        if "kernel" not in options:
            raise InputError(f"the settings for {selector!r} name no kernel", 'Add "kernel": "K.c".')
        # The spellings of `custom` work too.
        single = (options.pop("_shape", None), options.pop("_dtype", None))
        outputs = options.pop("_outputs", None if single == (None, None) else [single])
        hint = make_hint(options.pop("outputs", outputs), options.pop("capacity", None))
        return cls(selector, options.pop("kernel"), hint, options)


def parse_replacements(custom: Replacements | None) -> list[Replacement]:
    return [Replacement.of(selector, given) for selector, given in (custom or {}).items()]


@job
def replace_nodes(
    graph: Graph,
    selector: str,
    kernel: Kernel,
    *,
    dtype: str | None = None,
    constants: bool | None = None,
    **options: Any,
) -> Graph:
    """A graph in which each node or chain that `selector` matches is one custom node.

    The kernel gets the match's inputs, then its outputs. `constants` says whether all the constant inputs are
    among them, or none; by default, it gets those that its source has room for. The attributes that it
    names become scalars. With `dtype`, it works in that type between conversions. Other keywords, such as
    `scope` and `scalars`, go to `custom`.
    """
    if callable(kernel):
        raise InputError(
            f"the kernel for {selector!r} is a Python function", "The NPU needs C. Functions are for `check`."
        )
    usage = usage_of(kernel_of(kernel).code)
    given: dict[str, Any] = {
        "kernel" if isinstance(kernel, KernelSpec | CompiledKernel) else "source": kernel
    }
    warnings: dict[str, list[str]] = {}

    def make(match: Selection, inputs: tuple[Tensor, ...]) -> list[Tensor]:
        require_sizes(match, selector)
        chosen = signatures.choose_operands(match, constants, usage.operands)
        for doubt in _doubts(match, chosen, constants, usage):
            warnings.setdefault(doubt, []).append(match.name)
        current = dict(zip(match.inputs, inputs, strict=True))
        operands = [_converted(current.get(t, t), signatures.kernel_dtype(t.dtype, dtype)) for t in chosen]
        specs = [TensorSpec(s.shape, signatures.kernel_dtype(s.dtype, dtype)) for s in match.output_specs]
        settings = _settings(match, usage, operands, specs, options)
        if values := _constant_values(match, chosen):
            log.info("Computing %s with its host build, as all its inputs are constant", match.name)
            typed = [
                value.astype(NUMPY_TYPES[one.dtype]) for value, one in zip(values, operands, strict=True)
            ]
            wanted = {key: settings[key] for key in ("scope", "scalars", "scratch") if key in settings}
            results = zip(run_on_host(kernel, typed, specs, **wanted), match.output_specs, strict=True)
            return [constant(result.astype(NUMPY_TYPES[spec.dtype])) for result, spec in results]
        made = custom(*operands, name=match.name, _outputs=specs, **given, **settings)
        outputs = made if isinstance(made, tuple) else [made]
        signature = f"({', '.join(str(t.spec) for t in operands)}) -> {', '.join(map(str, specs))}"
        chain = f" ({len(match.nodes)} nodes)" if match.is_chain and len(match.nodes) > 1 else ""
        log.info("Replacing %s%s: %s", match.name, chain, signature)
        return [_converted(t, spec.dtype) for t, spec in zip(outputs, match.output_specs, strict=True)]

    replaced = replace_with_custom(graph, select(graph, selector), make)
    warn(f"the kernel for {', '.join(map(repr, names))} {doubt}" for doubt, names in warnings.items())
    return replaced


def _constant_values(match: Selection, operands: Sequence[Tensor]) -> list[NDArray[Any]]:
    """Empty unless all are plain constants. Intel's compiler would fold such a node, and never run it."""
    values = [
        one.producer.value for one in operands if one.producer.op == CONSTANT and one.dtype in NUMPY_TYPES
    ]
    return [] if match.inputs or len(values) < len(operands) else [one for one in values if one is not None]


def _settings(
    match: Selection,
    usage: Usage,
    operands: Sequence[Tensor],
    specs: Sequence[TensorSpec],
    options: Mapping[str, Any],
) -> dict[str, Any]:
    """The user's keywords for `custom`, with the attributes and the scope that the kernel needs."""
    offered = signatures.offered_scalars(match)
    scalars = dict(options.get("scalars") or {})
    scalars |= {
        name: value for name, value in offered.items() if usage.may_read(name) and name not in scalars
    }
    if usage.is_built:
        scalars = {name: scalars[name] for name in usage.scalars if name in scalars}
    fits = "carrier" in options or signatures.is_element_wise([t.spec for t in operands], specs)
    scope = options.get("scope") or usage.scope or ("element" if fits else "tensor")
    return {**options, "scope": scope, "scalars": scalars}


def require_sizes(match: Selection, selector: str) -> None:
    if needed := size_needed(match):
        keyword = '"capacity": N' if needed.startswith("capacity") else '"outputs": [(shape, dtype)]'
        raise InputError(
            f"the model does not fix the size of what {match.stand_ins[0].name!r} gives",
            f"The NPU needs one: write `--custom {selector}=K.c,{needed}`, or add {keyword} to its settings "
            "in Python.",
        )


def _doubts(match: Selection, chosen: Sequence[Tensor], constants: bool | None, usage: Usage) -> list[str]:
    doubts = []
    taken = {tensor.spec for tensor in chosen if tensor not in match.operands}
    dropped = [one for one in signatures.weights_of(match) if one not in chosen and one.spec not in taken]
    if dropped and constants is None:
        doubts.append(
            f"does not get the weights that it replaces, which are dropped: the constants "
            f"{', '.join(str(one.spec) for one in dropped)}. Read them as operands, as `--stub` shows, or "
            "say `constants=all` or `constants=none` in its --custom (in Python, True or False)"
        )
    count = len(chosen) + len(match.outputs)
    if usage.operands not in (None, count):
        doubts.append(
            f"addresses {usage.operands} operands, but has {len(chosen)} inputs and "
            f"{len(match.outputs)} outputs"
        )
    return doubts


def _converted(tensor: Tensor, dtype: str) -> Tensor:
    result: Tensor = tensor if tensor.dtype == dtype else op("Convert", tensor, destination_type=dtype)
    return result
