"""`prepare` and `compile`."""

from __future__ import annotations

import math
from collections.abc import Sequence

from blobkit._base.errors import InputError, in_stage, warn
from blobkit._base.files import StrPath
from blobkit._base.jobs import job
from blobkit.compiling.compilers import CompilerOptions, compile_carrier
from blobkit.compiling.requests import requests_of
from blobkit.formats.container.metadata import Port
from blobkit.graph import Graph
from blobkit.graph.unhandled import require_handled
from blobkit.intel.diagnostics import Misshaped
from blobkit.intel.offline import require_installation
from blobkit.kernels.objects import seconds
from blobkit.kernels.reading import Definitions
from blobkit.kernels.usage import type_warnings
from blobkit.patches.toolchains import BuildOptions
from blobkit.programs.carried import Defaults, config_of
from blobkit.programs.prepared import Kernels, PreparedGraph
from blobkit.programs.program import Program


@job
def prepare(
    graph: Graph,
    *,
    compiler: str = "auto",
    chip: str | None = None,
    openvino: str | None = None,
    build_flags: str = "",
    backend: str = "auto",
    timeout_ms: float | None = None,
    native_dir: object = None,
    libraries: object = None,
    ir_worker: object = None,
) -> PreparedGraph:
    """Compile the graph once, with a carrier for each custom node.

    `compiler` is "builtin", "offline", "driver" or "auto". `openvino` picks the offline compiler's release.
    The last three keywords name parts of npunlock, and have no effect.
    """
    if not isinstance(graph, Graph):
        raise InputError(f"a {type(graph).__name__} is not a Graph", "For a model file, use `compile_model`.")
    timeout = seconds(timeout_ms, CompilerOptions.timeout)
    config = config_of(build_flags, warns=True)
    options = CompilerOptions(compiler, chip and str(chip), config, timeout, openvino)
    require_handled(graph)
    requests = requests_of(graph)
    for request in requests:
        dtypes = [tensor.dtype for tensor in (*request.node.inputs, *request.node.outputs)]
        warn(type_warnings(request.kernel.code if request.kernel else None, dtypes, str(request)))
    with in_stage("ir2blob"):
        carrier, ir = compile_carrier(graph, requests, options)
        _require_output_sizes(graph, carrier.blob.metadata.outputs)
    build = BuildOptions(timeout=seconds(timeout_ms, BuildOptions.timeout))
    release = require_installation(openvino).version if carrier.compiler == "offline" else None
    return PreparedGraph(graph, requests, carrier, ir, Defaults(backend, build, build_flags, release))


def _require_output_sizes(graph: Graph, ports: Sequence[Port]) -> None:
    """Intel's compiler sizes some nodes by rules of its own, such as a pool with `ceil_mode`."""
    tensors = dict(zip(graph.output_names, graph.outputs, strict=True))
    for port in ports:
        tensor = next((tensors[name] for name in (port.name, *port.aliases) if name in tensors), None)
        if tensor is not None and math.prod(port.shape) != tensor.spec.element_count:
            raise Misshaped(
                "Intel's compiler misread the graph:\n"
                f"  it makes an output {list(port.shape)}, not {list(tensor.shape)}",
                f"Give a kernel to the node that decides the shape of {port.name!r}.",
            )


@job
def compile(
    graph: Graph,
    *,
    kernels: Kernels | None = None,
    compiler: str = "auto",
    chip: str | None = None,
    openvino: str | None = None,
    build_flags: str = "",
    backend: str = "auto",
    toolchain: str = "auto",
    optimization: str = "2",
    fast_math: bool = False,
    allow_unwritten: bool | None = None,
    definitions: Definitions = (),
    include_dirs: Sequence[StrPath] = (),
    linker_script: bytes | StrPath | None = None,
    movi_dll_dir: StrPath | None = None,
    timeout_ms: float | None = None,
    movi_worker: object = None,
    native_dir: object = None,
    libraries: object = None,
    ir_worker: object = None,
) -> Program:
    """`prepare`, then build each custom node's kernel into the blob. `allow_unwritten` is as in Program."""
    BuildOptions(toolchain, optimization)  # a mistake here should not wait for the graph compiler
    prepared = prepare(
        graph,
        compiler=compiler,
        chip=chip,
        openvino=openvino,
        build_flags=build_flags,
        backend=backend,
        timeout_ms=timeout_ms,
    )
    plan = prepared.plan(
        kernels=kernels, linker_script=linker_script, definitions=definitions, include_dirs=include_dirs
    )
    return plan.build(
        toolchain=toolchain,
        optimization=optimization,
        fast_math=fast_math,
        allow_unwritten=allow_unwritten,
        movi_dll_dir=movi_dll_dir,
    )
