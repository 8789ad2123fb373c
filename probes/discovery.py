"""Experiments: small files that each ask one question.

An experiment is a Python file whose docstring starts with its question, and which defines

    def run(lab: Lab, name: str, *, count: int = 4) -> Findings: ...

On the command line, positional parameters become arguments and keyword-only ones become options.
A file in `experiments/` without `run` is a helper.
"""

from __future__ import annotations

import ast
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from blobkit._base import VERSION
from blobkit._base.errors import BlobkitError, InputError
from blobkit._base.files import StrPath, read_source
from blobkit._base.jobs import noting_opened_files
from blobkit.probes.tables import Table, plain

if TYPE_CHECKING:
    from blobkit.blob import Blob
    from blobkit.graph import Graph

SCHEMA = "blobkit.discover.v1"
_FOLDER = Path(__file__).with_name("experiments")
_COMPILE_SECONDS = 120.0
_Item = TypeVar("_Item")

Progress = Callable[[str, int, int], None]  # what is being done, how many steps are over, and of how many


@dataclass(frozen=True)
class Findings:
    answer: str  # a sentence or two
    tables: Sequence[Table] = ()
    data: Mapping[str, Any] = field(default_factory=dict)  # the same for programs; it must suit JSON
    surprising: bool = False  # it contradicts what blobkit assumes; the command then exits with 1
    question: str = ""  # `Experiment.run` fills in these two
    tools: Sequence[str] = ()

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "blobkit": VERSION,
            "question": self.question,
            "answer": self.answer,
            "surprising": self.surprising,
            "tools": list(self.tools),
            "tables": [table.to_json() for table in self.tables],
            "data": dict(self.data),
        }

    def to_markdown(self) -> str:
        tools = [f"Found with: {plain('; '.join(self.tools))}."] if self.tools else []
        tables = [table.to_markdown() for table in self.tables]
        return "\n\n".join([f"# {plain(self.question)}", plain(self.answer), *tools, *tables]) + "\n"


@dataclass(frozen=True)
class Lab:
    """The tools that the user chose. `dataclasses.replace` gives one for another chip or release."""

    chip: str | None = None
    compiler: str = "auto"
    openvino: str | None = None
    toolchain: str = "auto"
    backend: str = "auto"
    progress: Progress | None = None
    tools: list[str] = field(default_factory=list)  # what has been used so far

    def compile(self, graph: Graph, config: Mapping[str, str] | None = None) -> Blob:
        """The blob of a graph of stock operations. `config` holds settings of Intel's compiler."""
        from blobkit.blob import open as open_blob
        from blobkit.compiling.compilers import CompilerOptions, compile_carrier, compiler_identity

        options = CompilerOptions(self.compiler, self.chip, config or {}, _COMPILE_SECONDS, self.openvino)
        carrier, _ = compile_carrier(graph, (), options)
        name, chip, version = compiler_identity(options).split(" ", 2)
        release = f"OpenVINO {version}" if name == "offline" else version
        self.used(f"Intel's compiler for NPU{chip} ({name}, {release})")
        return open_blob(bytes(carrier.blob.raw))

    def used(self, tool: str) -> None:
        """Name a tool in the findings."""
        if tool not in self.tools:
            self.tools.append(tool)

    def track(self, items: Sequence[_Item], what: str) -> Iterator[_Item]:
        """`items`, with a progress bar."""
        for done, item in enumerate(items):
            if self.progress:
                self.progress(what, done, len(items))
            yield item


@dataclass(frozen=True)
class Experiment:
    name: str
    description: str  # its first line is the question
    function: Callable[..., Findings]
    file: str | None = None  # of a user's own

    @property
    def parameters(self) -> list[inspect.Parameter]:
        """Those after the lab."""
        return list(inspect.signature(self.function).parameters.values())[1:]

    def run(self, lab: Lab | None = None, /, *arguments: Any, **options: Any) -> Findings:
        lab = lab or Lab()
        try:
            with noting_opened_files() if self.file else nullcontext():
                found = self.function(lab, *arguments, **options)
        except BlobkitError:
            raise
        except Exception as error:
            if self.file is None:
                raise
            raise _users_error(error, self.file) from None
        if not isinstance(found, Findings):
            raise InputError(f"run gave a {type(found).__name__}", "Return a Findings.", file=self.file)
        question = self.description.partition("\n")[0]
        return Findings(**{**vars(found), "question": question, "tools": (*lab.tools, *found.tools)})


def list_experiments() -> dict[str, str]:
    """The question of each packaged experiment, by name. None of them is imported."""
    trees = {path.stem: ast.parse(path.read_bytes()) for path in sorted(_FOLDER.glob("*.py"))}
    return {
        name: (ast.get_docstring(tree) or "").partition("\n")[0]
        for name, tree in trees.items()
        if any(isinstance(node, ast.FunctionDef) and node.name == "run" for node in tree.body)
    }


def load_experiment(name: StrPath) -> Experiment:
    """A packaged experiment by name, or the user's own by the path of its file."""
    name = os.fspath(name)
    if name.lower().endswith(".py"):
        return _load_file(name)
    if name not in (known := list_experiments()):
        raise InputError(
            f"there is no experiment {name!r}", f"Choose one of {', '.join(known)}, or a .py file."
        )
    module = import_module(f"blobkit.probes.experiments.{name}")
    return Experiment(name, inspect.getdoc(module) or name, module.run)


def _load_file(path: str) -> Experiment:
    text = read_source(path)
    name = Path(path).stem
    module = sys.modules["blobkit_experiment"] = ModuleType("blobkit_experiment")
    module.__file__ = str(Path(path).absolute())
    folder = str(Path(path).absolute().parent)
    sys.path.insert(0, folder)
    try:
        with noting_opened_files():
            exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:  # noqa: BLE001 (the user's code may raise anything)
        raise _users_error(error, path) from None
    finally:
        sys.path.remove(folder)
    function = getattr(module, "run", None)
    if not inspect.isfunction(function) or not inspect.signature(function).parameters:
        raise InputError("it has no function run(lab)", "Define one that returns a Findings.", file=path)
    return Experiment(name, inspect.cleandoc(module.__doc__ or name), function, path)


def _users_error(error: BaseException, path: str) -> InputError:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    return InputError(
        f"the experiment raised {type(error).__name__}: {error}",
        "Fix it, and run it again.",
        file=f"{path}:{lines[-1]}" if lines else path,
    )
