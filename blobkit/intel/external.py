"""External kernels: nodes of any signature through Intel's compiler.

An extension (external_nodes.c) makes OpenVINO read a layer of an unknown type with the ports that the XML
gives it. A second layer hands that node to the extension, which gives it the type of a stock kernel.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from blobkit._base import wine
from blobkit.graph import Node, Tensor, TensorSpec

RELEASE = "2026.5.1"  # the extension knows the layout of this release's classes
PLACEHOLDER_KERNEL = "gather_tree"  # every chip has it, also in the build for operands in DDR
OPERATION = "FrameworkNode"
DECLARATION = "ExternalSignature"

_SOURCE = Path(__file__).with_name("external_nodes.c")
_LIBRARY_OPTION = "OV_EXTENSION_LIB_PATH"


def declaration_name(name: str) -> str:
    return f"{name}/signature"


def external_node(inputs: Sequence[Tensor], outputs: Sequence[TensorSpec], name: str) -> Node:
    declaration = Node(
        DECLARATION, tuple(inputs), {}, tuple(outputs), declaration_name(name), opset="blobkit"
    )
    return Node(OPERATION, declaration.outputs[:1], {}, tuple(outputs), name, opset="util")


def with_extension(config: Mapping[str, str]) -> dict[str, str]:
    """`config`, with the extension added to those that it loads."""
    library = wine.build_program(_SOURCE, "-shared", f'-DPLACEHOLDER_KERNEL="{PLACEHOLDER_KERNEL}"')
    # The worker runs in the library's folder, whose path may hold characters that an option cannot.
    libraries = filter(None, (config.get(_LIBRARY_OPTION), f".\\{library.name}"))
    return {**config, _LIBRARY_OPTION: ";".join(libraries)}
