"""What a campaign of graphs tests, and with which tools."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from hypothesis.strategies import SearchStrategy

from blobkit._base.errors import InputError, MissingToolError
from blobkit.compiling.compilers import compiler_identity
from blobkit.graph import Shape
from blobkit.graph.specs import suggestion
from blobkit.probes.models.building import Repertoire
from blobkit.probes.models.own_layers import OwnLayers
from blobkit.probes.models.specimens import Specimen
from blobkit.probes.models.stock.table import stock_repertoire
from blobkit.probes.models.strategies import stock_graphs
from blobkit.probes.tools import Tools
from blobkit.running.model_reference import ONNX_RUNTIME

_LIBRARIES = ("onnx", "onnxruntime", "openvino")


@dataclass(frozen=True)
class GraphSubject:
    tools: Tools
    model: str | None
    shapes: Mapping[str, Shape]
    only: Sequence[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> GraphSubject:
        return cls(Tools(**fields["tools"]), fields["model"], fields["shapes"], fields["only"])

    @cached_property
    def _own(self) -> OwnLayers | None:
        return None if self.model is None else OwnLayers(Path(self.model), self.shapes)

    @property
    def repertoire(self) -> Repertoire:
        return self._own.repertoire if self._own else stock_repertoire()

    def strategy(self) -> SearchStrategy[Specimen]:
        if self._own:
            return self._own.graphs(self._wanted(self._own.operators))
        return stock_graphs(self.repertoire, self._wanted(list(self.repertoire.operators)))

    def _wanted(self, names: Sequence[str]) -> list[str]:
        def matching(pattern: str) -> list[str]:
            return [name for name in names if fnmatchcase(name.lower(), pattern.lower())]

        for pattern in self.only:
            if not matching(pattern):
                advice = f"{suggestion(pattern, names)}There are: {', '.join(sorted(names))}."
                raise InputError(f"no operator matches {pattern!r}", advice)
        return list(dict.fromkeys(name for pattern in self.only or ["*"] for name in matching(pattern)))

    def describe(self) -> dict[str, Any]:
        return {
            "model": self.model and Path(self.model).name,
            "shapes": {name: list(shape) for name, shape in self.shapes.items()},
            "only": list(self.only),
            "against": ONNX_RUNTIME,
        }

    def environment(self) -> dict[str, Any]:
        if compiler_identity(self.tools.compiler_options()).startswith("builtin"):
            if self.tools.compiler == "builtin":
                raise InputError("the builtin compiler takes no stock operations", "Leave --compiler out.")
            raise MissingToolError("Intel's compiler is not installed", "Run `blobkit setup`.")
        found = {key: value for key, value in self.tools.environment().items() if key != "toolchain"}
        return found | {name: _version(name) for name in _LIBRARIES}


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # such as onnxruntime-directml, which has the same module
        return "unknown"
