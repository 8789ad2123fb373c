"""Running one blob again and again, with command lists that are recorded once."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import byref, c_void_p

from blobkit._base.errors import InputError
from blobkit.device import abi
from blobkit.device.context import Context, Graph, Memory, releaser
from blobkit.device.errors import AFTER_A_LOSS, DeviceLost, Refused, explain
from blobkit.device.turns import Turn

MAX_COMMAND_LISTS = 8
_SLICE_NS = 50_000_000  # the wait returns to Python this often, so that Ctrl-C is seen
_HANG_NS = 2_500_000_000  # a little over the driver's hang timeout
_LEAST_TURN_SECONDS = 30.0
_NOT_READY = int(abi.Result.NOT_READY)

# Nothing cancels a job, and it owns its buffers. So its runner is kept from the garbage collector while it
# is in flight, and one that is closed meanwhile is released later.
_in_flight: set[Runner] = set()
_abandoned: list[Runner] = []


class _CommandList:
    def __init__(self, graph: Graph, group: int, buffers: Sequence[Memory] = ()) -> None:
        context = graph.context
        request = abi.ListDesc(commandQueueGroupOrdinal=group)
        self.handle = context.api.create(
            "zeCommandListCreate", context.handle, context.device.handle, byref(request)
        )
        self.as_array = (c_void_p * 1)(self.handle)
        self.close = releaser(self, context.api["zeCommandListDestroy"], self.handle, keep=(graph, buffers))


class Runner:
    """A loaded blob. After DeviceLost it must be closed, and its context dropped."""

    def __init__(
        self,
        context: Context,
        blob: bytes,
        inputs: Sequence[int],
        outputs: Sequence[int],
        timeout: float,
        turn: Turn | None = None,
    ) -> None:
        """`inputs` and `outputs` are the sizes, in bytes, of the buffers that `run` will be given.

        With a `turn`, each job waits for it.
        """
        _release_finished()
        self.timeout = timeout
        self._turn = turn
        self._input_count = len(inputs)
        self._submit = context.api["zeCommandQueueExecuteCommandLists"]
        self._synchronize = context.api["zeFenceHostSynchronize"]
        self._reset = context.api["zeFenceReset"]
        self._lists: dict[tuple[Memory, ...], _CommandList] = {}
        self._releases: list[Callable[[], object]] = []
        self.graph = Graph(context, blob)
        try:
            _require_agreement(self.graph, inputs, outputs)
            self._open_queue(context)
            self._initialize()
        except BaseException:
            self.close()
            raise

    def _open_queue(self, context: Context) -> None:
        api = context.api
        device = context.device
        self._group = device.compute_group()
        # In the default mode: the synchronous one has no timeout.
        request = abi.QueueDesc(ordinal=self._group)
        self._queue = api.create("zeCommandQueueCreate", context.handle, device.handle, byref(request))
        self._releases.append(releaser(self, api["zeCommandQueueDestroy"], self._queue, keep=self.graph))
        self._fence = api.create("zeFenceCreate", self._queue, byref(abi.FenceDesc()))
        self._releases.append(releaser(self, api["zeFenceDestroy"], self._fence, keep=self.graph))

    def _initialize(self) -> None:
        graph = self.graph
        if graph.initializes_directly():
            graph.call("pfnGraphInitialize", graph.handle)
            return
        commands = self._lists[()] = _CommandList(graph, self._group)
        graph.call("pfnAppendGraphInitialize", commands.handle, graph.handle, None, 0, None)
        graph.api.call("zeCommandListClose", commands.handle)
        self.run(())
        self._lists.pop(()).close()

    def _record(self, buffers: tuple[Memory, ...]) -> _CommandList:
        """A list captures its buffers' addresses, so each set of buffers has its own."""
        if any(buffers.count(output) > 1 for output in buffers[self._input_count :]):
            raise InputError(
                "one buffer is given for an output and for another port",
                "A device gives zeros then. Give each output its own.",
            )
        if len(self._lists) >= MAX_COMMAND_LISTS:
            self._lists.pop(next(iter(self._lists))).close()
        graph = self.graph
        commands = _CommandList(graph, self._group, buffers)
        for index, buffer in enumerate(buffers):
            graph.api.call("pfnSetArgumentValue", graph.handle, index, buffer.address)
        graph.api.call("pfnAppendGraphExecute", commands.handle, graph.handle, None, None, 0, None)
        graph.api.call("zeCommandListClose", commands.handle)
        self._lists[buffers] = commands
        return commands

    def run(self, buffers: tuple[Memory, ...]) -> None:
        """One inference, on the inputs and then the outputs. After an interrupted one, call `settle`."""
        commands = self._lists.get(buffers) or self._record(buffers)
        if self._turn is None:
            self._execute(commands)
            return
        try:
            self._turn.take(max(self.timeout, _LEAST_TURN_SECONDS))
            self._execute(commands)
        except KeyboardInterrupt:
            if self in _in_flight:  # the turn must outlast the job, which the driver ends if it hangs
                self._synchronize(self._fence, _HANG_NS)
            raise
        finally:
            self._turn.give_up()

    def _execute(self, commands: _CommandList) -> None:
        _in_flight.add(self)  # before the call, since Ctrl-C is raised as soon as it returns
        if code := self._submit(self._queue, 1, commands.as_array, self._fence):
            _in_flight.discard(self)
            raise explain("zeCommandQueueExecuteCommandLists", code)
        self._wait()

    def settle(self) -> None:
        """Wait for the job in flight, if there is one."""
        if self in _in_flight:
            self._wait()

    def _wait(self) -> None:
        code = self._synchronize(self._fence, _SLICE_NS)
        if code == _NOT_READY:
            deadline = time.monotonic() + self.timeout - _SLICE_NS / 1e9
            while code == _NOT_READY:
                if time.monotonic() >= deadline:
                    raise DeviceLost(
                        f"the NPU did not finish in {self.timeout:g} s",
                        f"If the model is that slow, raise BLOBKIT_NPU_TIMEOUT. {AFTER_A_LOSS}",
                    )
                code = self._synchronize(self._fence, _SLICE_NS)
        try:
            if code:
                raise DeviceLost(explain("zeFenceHostSynchronize", code).cause, AFTER_A_LOSS)
            if code := self._reset(self._fence):
                raise DeviceLost(explain("zeFenceReset", code).cause, AFTER_A_LOSS)
        finally:
            _in_flight.discard(self)

    def close(self) -> None:
        """Release everything: at once, or at a later `Runner(...)` if a job is still running."""
        if self in _in_flight and self._synchronize(self._fence, 0) == _NOT_READY:
            _abandoned.append(self)
            return
        _in_flight.discard(self)
        fence_and_queue = self._releases[::-1]
        lists = [commands.close for commands in self._lists.values()]
        for release in (*fence_and_queue[:-1], *lists, *fence_and_queue[-1:], self.graph.close):
            release()
        self._lists.clear()


def _release_finished() -> None:
    for _ in range(len(_abandoned)):
        with suppress(IndexError):  # another thread took it
            _abandoned.pop(0).close()


def _require_agreement(graph: Graph, inputs: Sequence[int], outputs: Sequence[int]) -> None:
    """The NPU would run past the end of a buffer that is shorter than the driver thinks."""
    arguments = graph.arguments()
    directions = [False] * len(inputs) + [True] * len(outputs)
    same_ports = [argument.is_output for argument in arguments] == directions
    sizes = zip(arguments, (*inputs, *outputs), strict=True)
    if not same_ports or any(argument.size > size for argument, size in sizes):
        raise Refused(
            f"the driver expects buffers of {[argument.size for argument in arguments]} bytes, "
            f"and the blob's metadata gives {[*inputs, *outputs]}",
            "Compile the model with static shapes and no state.",
        )
