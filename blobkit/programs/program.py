"""A compiled graph that is ready to run, again and again."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from blobkit._base import VERSION
from blobkit._base.errors import (
    BlobkitError,
    InputError,
    NativeError,
    UnknownFormatError,
    UnsupportedError,
    in_stage,
    warn,
)
from blobkit._base.files import StrPath, write_atomic
from blobkit._base.jobs import job, note_use
from blobkit._base.keywords import also_named
from blobkit.blob import Blob
from blobkit.faults.finding import KnownFault
from blobkit.formats.container.metadata import Port
from blobkit.formats.container.variables import ASSIGN_PREFIX, READ_PREFIX, is_state, without_state
from blobkit.formats.dtypes import numpy_dtype
from blobkit.formats.wrappers.bundle_zip import Bundle, member_entry, write_bundle
from blobkit.formats.wrappers.interface import Interface
from blobkit.generating.records import GeneratedKernel
from blobkit.graph import Graph, SerializedIR, TensorSpec
from blobkit.oracle.emulator import Settings
from blobkit.programs.first_run import FirstRun
from blobkit.programs.records import IrCompileResult, NpuProvenance, PatchReport
from blobkit.programs.wrapping import Payload, format_for, interface_of, wrapped
from blobkit.running.arrays import Array, in_port_order
from blobkit.running.backends import open_session
from blobkit.running.sessions import RunResult, Session
from blobkit.running.state import StatefulSession, carrying_state

SCHEMA = "blobkit.program.v1"
_Self = TypeVar("_Self", bound="Program")
_Subject = TypeVar("_Subject", contravariant=True)


class Contract(Protocol[_Subject]):
    """An assertion on a program or a prepared graph, such as a ProgramContract or a CarrierContract."""

    def validate(self, subject: _Subject) -> None: ...


class ClosedError(BlobkitError, RuntimeError):
    """A program was used after `close`."""


@dataclass(frozen=True)
class TensorContract:
    name: str
    shape: tuple[int, ...]
    dtype: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))

    @property
    def spec(self) -> TensorSpec:
        return TensorSpec(self.shape, self.dtype)


class SharedArray(np.ndarray[Any, Any]):
    """An array in memory that the backend uses directly. Views of it are ordinary data again."""

    _owner: object = None


class _Manifest(dict[str, Any]):
    """A dictionary, which also answers as the bytes of JSON that npunlock gives."""

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return json.dumps(self, indent=2)

    def __bytes__(self) -> bytes:
        return self.decode().encode()


@dataclass(frozen=True)
class Origin:
    """Where a program came from. The functions are called only if their result is asked for."""

    compiler: str | None = None
    graph: Graph | None = None
    provenance: NpuProvenance | None = None
    serialized_ir: Callable[[], SerializedIR | None] = field(default=lambda: None)
    ir_provenance: Callable[[], IrCompileResult | None] = field(default=lambda: None)
    patch_reports: Callable[[], Iterable[bytes]] = field(default=tuple)
    openvino: str | None = None  # the release of the offline compiler
    may_be_npunlocks: bool = False  # its kernels without notes may then be custom ones
    interface: Interface = field(default_factory=Interface)  # of the model file


class Program:
    """Made by `compile`, `load` or `load_native`. Its backend opens at first use.

    `allow_unwritten` lets kernels leave output elements unwritten. None lets only those written for npunlock.
    """

    def __init__(
        self,
        blob: Blob,
        inputs: Sequence[TensorContract],
        outputs: Sequence[TensorContract],
        origin: Origin,
        backend: str = "auto",
        allow_unwritten: bool | None = None,
    ) -> None:
        self.blob = blob
        self.graph = origin.graph
        self.compiler = origin.compiler
        self.provenance = origin.provenance
        self.input_contracts = tuple(without_state(inputs))
        self.output_contracts = tuple(without_state(outputs))
        self.closed = False
        self.last_run: RunResult | None = None  # says what ran it, and for how many cycles
        self.generated: tuple[GeneratedKernel, ...] = ()  # these three are set by `compile_model`
        self.known_faults: tuple[KnownFault, ...] = ()
        self.doubts: tuple[str, ...] = ()  # its warnings of nodes that may come out wrong
        self._first_run: FirstRun | None = None
        self._origin = origin
        self._wanted_backend = backend
        self._allow_unwritten = allow_unwritten
        self._input_ports = _named_ports(self.input_contracts, without_state(blob.inputs), "input")
        self._output_ports = _named_ports(self.output_contracts, without_state(blob.outputs), "output")
        self._expected_inputs, self._expected_outputs = (
            [(port.name, port.shape, numpy_dtype(port.dtype)) for port in ports]
            for ports in (self._input_ports, self._output_ports)
        )
        self._output_names = [port.name for port in self._output_ports]
        self._session: Session | None = None
        self._identity = object()  # shared arrays must not keep the program alive

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{c.name}: {c.spec}" for c in side)
            for side in (self.input_contracts, self.output_contracts)
        )
        return f"<Program ({inputs}) -> ({outputs})>"

    @property
    def backend(self) -> str:
        """What runs it: "emulator" or "npu"."""
        return self.last_run.backend if self.last_run else self._open().backend

    def _open(self) -> Session:
        if self.closed:
            raise ClosedError("the program is closed", "Compile or load it again.")
        if self._session is None:
            with in_stage("graphinfer"):
                session = open_session(self.blob._parsed, self._wanted_backend, self._settings())
                self._session = carrying_state(session, self.blob._parsed.metadata)
        return self._session

    def _settings(self) -> Settings:
        if self._allow_unwritten is not None:
            return Settings(allow_unwritten=self._allow_unwritten)
        return Settings(excuses_npunlock=True, excuses_unnoted=self._origin.may_be_npunlocks)

    def run(
        self, inputs: Mapping[str, Array], *, outputs: Mapping[str, Array] | None = None
    ) -> dict[str, Array]:
        """One inference. Names, shapes and dtypes must match exactly. `outputs` are shared arrays to fill."""
        session = self._open() if self._session is None else self._session
        if type(session) is StatefulSession and isinstance(inputs, Mapping) and any(map(is_state, inputs)):
            return self._run_with_given_state(session, inputs, outputs)
        arrays = self._checked(inputs)
        targets = None if outputs is None else self._shared(outputs, arrays)
        try:
            self.last_run = result = session.run(arrays, targets)
        except NativeError:
            with in_stage("graphinfer"):  # entering it for every run would cost a microsecond
                raise
        if result.warnings:
            warn(result.warnings)
        by_port = dict(zip(self._output_names, targets or result.outputs.values(), strict=True))
        results = {contract.name: by_port[contract.name] for contract in self.output_contracts}
        if self._first_run is not None:
            first_run = self._first_run
            self._first_run = None
            if result.backend == "emulator":  # on a device, the reference would take far longer than the run
                warn(first_run.doubts(inputs, arrays, by_port))
        return results

    @also_named(x="input_value")
    def run_one(self, x: Array, *, output: Array | None = None) -> Array:
        """`run`, for a program with one input and one output."""
        name = _only(self.output_contracts, "output").name
        inputs = {_only(self.input_contracts, "input").name: x}
        return self.run(inputs, outputs=None if output is None else {name: output})[name]

    def _run_with_given_state(
        self, session: StatefulSession, inputs: Mapping[str, Array], outputs: Mapping[str, Array] | None
    ) -> dict[str, Array]:
        """For a caller that carries the state itself, under the names of the blob's ports."""
        session.store({name.removeprefix(READ_PREFIX): x for name, x in inputs.items() if is_state(name)})
        ordinary = outputs and {name: y for name, y in outputs.items() if not is_state(name)}
        results = self.run({name: x for name, x in inputs.items() if not is_state(name)}, outputs=ordinary)
        for variable, value in session.stored().items():
            target = results[ASSIGN_PREFIX + variable] = (outputs or {}).get(ASSIGN_PREFIX + variable, value)
            target[...] = value
        return results

    def get_state(self) -> dict[str, Array]:
        """A copy of the model's variables. One that still has an initial value other than 0 is absent."""
        session = self._open()
        return session.values() if isinstance(session, StatefulSession) else {}

    def set_state(self, values: Mapping[str, Array]) -> None:
        """Give variables these values for the next run. Those that are not named start afresh."""
        session = self._open()
        if isinstance(session, StatefulSession):
            session.assign(values)
        elif values:
            raise InputError("the model keeps no state", "Only one with ReadValue and Assign nodes does.")

    def reset_state(self) -> None:
        """Make the next run a first one."""
        self.set_state({})

    def _checked(self, inputs: Mapping[str, Array]) -> list[Array]:
        return _matching(self._expected_inputs, inputs) or in_port_order(self._input_ports, inputs)

    def _shared(self, outputs: Mapping[str, Array], inputs: Sequence[Array]) -> list[Array]:
        arrays = _matching(self._expected_outputs, outputs) or in_port_order(
            self._output_ports, outputs, "output"
        )
        for array in (*inputs, *arrays):
            if getattr(array, "_owner", None) is not self._identity:
                raise InputError(
                    "with `outputs`, every tensor must be a whole SharedArray of this program",
                    "Get them from shared_inputs() and shared_outputs().",
                )
        if len({*map(id, arrays)} - {*map(id, inputs)}) < len(arrays):
            raise InputError("an output array is also another input or output", "Give each output its own.")
        return arrays

    def shared_array(self, shape: Iterable[int], dtype: object) -> SharedArray:
        """A new zeroed array that a run needs no copy of. It stays readable after `close`."""
        spec = TensorSpec(shape, dtype)  # type: ignore[arg-type]
        with in_stage("graphinfer"):
            array = self._open().allocate(spec.shape, spec.dtype).view(SharedArray)
        array._owner = self._identity
        return array

    def shared_inputs(self) -> dict[str, SharedArray]:
        return {c.name: self.shared_array(c.shape, c.dtype) for c in self.input_contracts}

    def shared_outputs(self) -> dict[str, SharedArray]:
        return {c.name: self.shared_array(c.shape, c.dtype) for c in self.output_contracts}

    def shared_input(self) -> SharedArray:
        contract = _only(self.input_contracts, "input")
        return self.shared_array(contract.shape, contract.dtype)

    def shared_output(self) -> SharedArray:
        contract = _only(self.output_contracts, "output")
        return self.shared_array(contract.shape, contract.dtype)

    def close(self) -> None:
        self.closed = True
        session = self._session
        self._session = None
        if session is not None:
            session.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def require(self: _Self, contract: Contract[Program]) -> _Self:
        contract.validate(self)
        return self

    @cached_property
    def graph_blob(self) -> bytes:
        return self.blob.to_bytes()

    @cached_property
    def serialized_ir(self) -> SerializedIR | None:
        return self._origin.serialized_ir()

    @cached_property
    def ir_provenance(self) -> IrCompileResult | None:
        return self._origin.ir_provenance()

    @cached_property
    def patch_reports(self) -> tuple[bytes, ...]:
        return tuple(self._origin.patch_reports())

    @property
    def patch_evidence(self) -> tuple[PatchReport, ...]:
        return tuple(map(PatchReport.parse, self.patch_reports))

    @property
    def manifest(self) -> dict[str, Any]:
        """What `export` writes beside the blob."""
        return dict(self._bundle().manifest)

    @property
    def artifact_manifest(self) -> dict[str, Any]:
        return _Manifest(self.manifest)

    def to_bytes(self) -> bytes:
        return self.graph_blob

    @also_named(path="destination")
    @job
    def save(self, path: StrPath, *, format: str | None = None, openvino: str | None = None) -> None:
        """Write the blob. The keywords are as in `wrap`; a name that ends in .onnx implies that format."""
        chosen = format_for(path, format)
        if format is None and openvino is None and chosen == "bare":
            self.blob.save(path)
            return
        note_use(self.blob)
        write_atomic(path, *(memoryview(piece) for piece in wrapped(self._payload, chosen, openvino)))

    @property
    def _payload(self) -> Payload:
        def renamed(ports: Sequence[Port], named: Sequence[Port]) -> list[Port]:
            return [replace(port, name=one.name) for port, one in zip(ports, named, strict=True)]

        return Payload(
            self.blob._parsed,
            renamed(without_state(self.blob.inputs), self._input_ports),
            renamed(without_state(self.blob.outputs), self._output_ports),
            self._origin.interface,
            self._origin.openvino,
        )

    def _compiled_from(self: _Self, model: StrPath) -> _Self:
        """Notes what the model's file says beyond its graph, while that file is sure to exist."""
        with suppress(UnsupportedError, UnknownFormatError):  # the ports are known without it
            self._origin = replace(self._origin, interface=interface_of(model))
        return self

    @also_named(path="destination")
    @job
    def export(self, path: StrPath) -> None:
        """Write a bundle that `load` opens: the blob, its ports' names and how it was made."""
        note_use(self.blob)
        write_atomic(path, write_bundle(self._bundle()))

    def _bundle(self, folder: str = "") -> Bundle:
        reports = {f"{folder}patch-reports/{at:03}.json": raw for at, raw in enumerate(self.patch_reports)}
        ports = {
            side: [{"name": c.name, "shape": list(c.shape), "dtype": c.dtype} for c in contracts]
            for side, contracts in (("inputs", self.input_contracts), ("outputs", self.output_contracts))
        }
        manifest: dict[str, Any] = {
            "schema": SCHEMA,
            "blobkit": VERSION,
            "compiler": self.compiler,
            "graph": member_entry(f"{folder}graph.blob", self.graph_blob),
            **ports,
            "provenance": self.provenance and self.provenance.to_json(),
            "patch_reports": [member_entry(name, raw) for name, raw in reports.items()],
        }
        if self._allow_unwritten is not None:
            manifest["allow_unwritten"] = self._allow_unwritten
        if self._origin.may_be_npunlocks:
            manifest["may_be_npunlocks"] = True
        return Bundle(manifest, {f"{folder}graph.blob": self.graph_blob, **reports})


def contracts_of(graph: Graph) -> tuple[list[TensorContract], list[TensorContract]]:
    inputs, outputs = (
        [
            TensorContract(name, tensor.shape, tensor.dtype)
            for name, tensor in zip(names, tensors, strict=True)
        ]
        for names, tensors in ((graph.input_names, graph.inputs), (graph.output_names, graph.outputs))
    )
    return inputs, outputs


def _matching(
    expected: Sequence[tuple[str, tuple[int, ...], Any]], given: Mapping[str, Array]
) -> list[Array]:
    """The arrays in port order if all is as it should be, which is quick to see. Otherwise none."""
    if not isinstance(given, dict) or len(given) != len(expected):
        return []
    arrays = []
    for name, shape, dtype in expected:
        array = given.get(name)
        if not isinstance(array, np.ndarray) or array.shape != shape or array.dtype != dtype:
            return []
        arrays.append(array)
    return arrays


def _only(contracts: Sequence[TensorContract], kind: str) -> TensorContract:
    if len(contracts) != 1:
        raise InputError(
            f"the program has {len(contracts)} {kind}s", "Use the method that takes them by name."
        )
    return contracts[0]


def _named_ports(contracts: Sequence[TensorContract], ports: Sequence[Port], kind: str) -> list[Port]:
    """The blob's ports under the contracts' names: matched by name if all names agree, otherwise in order."""
    by_name = {contract.name: contract for contract in contracts}
    matched = [by_name[p.name] for p in ports] if by_name.keys() == {p.name for p in ports} else contracts
    if [(c.shape or (1,), c.dtype) for c in matched] != [(p.shape or (1,), p.dtype) for p in ports]:
        wanted, found = (
            ", ".join(f"{one.dtype}{list(one.shape)}" for one in side) for side in (matched, ports)
        )
        raise InputError(
            f"the blob's {kind}s are ({found}), not ({wanted})", "Give the graph that it was compiled from."
        )
    return [Port(c.name, c.shape, c.dtype) for c in matched]
