"""The child process in which the driver may crash or hang. It serves one request, which `child` writes."""

from __future__ import annotations

import ctypes
import json
import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from blobkit._base.errors import BlobkitError
from blobkit.device import abi
from blobkit.device.context import Context, Graph, Memory
from blobkit.device.driver import open_device, open_devices
from blobkit.device.errors import Refused
from blobkit.device.runner import Runner
from blobkit.device.turns import Turn

REQUEST = "request.json"
REPLY = "reply.json"
STARTED = "started"

Request = dict[str, Any]


def _list(request: Request, folder: Path) -> Any:
    return [asdict(info) for _, info in open_devices(request["loader"])]


def _compile(request: Request, folder: Path) -> Any:
    device = open_device(request["loader"], request["index"])
    model = (folder / "in0").read_bytes()
    context = Context(device)
    try:
        graph = Graph(context, model, abi.ZE_GRAPH_FORMAT_NGRAPH_LITE, request["flags"])
    except Refused as refusal:
        return {"log": device.last_log() or refusal.cause}
    (folder / "out0").write_bytes(graph.native_binary())
    graph.close()
    return {}


def _run(request: Request, folder: Path) -> Any:
    context = Context(open_device(request["loader"], request["index"]))
    input_sizes = request["inputs"]
    output_sizes = request["outputs"]
    turn = Turn(request["loader"], request["index"]) if request["takes_turns"] else None
    blob = (folder / "in0").read_bytes()
    runner = Runner(context, blob, input_sizes, output_sizes, request["timeout"], turn)
    try:
        inputs, outputs = ([Memory(context, size) for size in sizes] for sizes in (input_sizes, output_sizes))
        for index, memory in enumerate(inputs, start=1):
            with (folder / f"in{index}").open("rb") as stream:
                stream.readinto(_cells(memory))
        (folder / STARTED).touch()
        runner.run((*inputs, *outputs))
        for index, memory in enumerate(outputs):
            (folder / f"out{index}").write_bytes(_cells(memory))
    finally:
        runner.close()


def _cells(memory: Memory) -> memoryview:
    return memoryview((ctypes.c_char * memory.size).from_address(memory.address))


_JOBS: dict[str, Callable[[Request, Path], Any]] = {"list": _list, "compile": _compile, "run": _run}


def main(folder_name: str) -> None:
    """The reply is a file, because a driver may print anything on stdout."""
    folder = Path(folder_name)
    request = json.loads((folder / REQUEST).read_bytes())
    try:
        reply = {"result": _JOBS[request["job"]](request, folder)}
    except BlobkitError as error:
        reply = {"error": type(error).__name__, "cause": error.cause, "advice": error.advice}
    (folder / "reply.part").write_text(json.dumps(reply), encoding="ascii")
    (folder / "reply.part").replace(folder / REPLY)
    os._exit(0)  # a driver's exit handlers may wait for a job that hangs
