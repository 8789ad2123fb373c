"""A blob that is loaded in this process: the steady state, in which each microsecond counts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from weakref import WeakValueDictionary

import numpy as np

from blobkit.device.context import Context, Memory
from blobkit.device.driver import Device
from blobkit.device.runner import MAX_COMMAND_LISTS, Runner
from blobkit.device.turns import Turn
from blobkit.formats.container.metadata import Metadata, Port
from blobkit.formats.dtypes import numpy_dtype
from blobkit.running.arrays import Array


def port_view(port: Port, cells: Array) -> Array:
    """Bytes in the device's order, seen with the port's type and shape."""
    order = port.order or tuple(range(len(port.shape)))
    stored = cells.view(numpy_dtype(port.dtype)).reshape([port.shape[axis] for axis in order])
    return stored.transpose(np.argsort(order)) if port.order else stored


class SharedArrays:
    """A context, and the arrays that were allocated in it."""

    def __init__(self, device: Device) -> None:
        self.context = Context(device)
        self.by_address: WeakValueDictionary[int, Memory] = WeakValueDictionary()

    def allocate(self, shape: tuple[int, ...], dtype: str) -> Array:
        element = numpy_dtype(dtype)
        memory = Memory(self.context, math.prod(shape) * element.itemsize)
        self.by_address[memory.address] = memory
        return np.asarray(memory).view(element).reshape(shape)


class _Slot:
    """One port, with the buffer that stands in for arrays that the NPU cannot use in place."""

    def __init__(self, port: Port, shared: SharedArrays) -> None:
        self.port = port
        self._shared = shared
        self._dtype = numpy_dtype(port.dtype)
        self._staging: tuple[Memory, Array] | None = None

    def memory_of(self, array: Array) -> Memory | None:
        """The shared memory that `array` is, if it is laid out as the NPU needs."""
        if self.port.order or not self._shared.by_address:
            return None
        memory = self._shared.by_address.get(array.ctypes.data)
        return memory if memory and array.flags.c_contiguous and array.dtype == self._dtype else None

    def staging(self) -> tuple[Memory, Array]:
        if self._staging is None:
            memory = Memory(self._shared.context, self.port.nbytes)
            self._staging = memory, port_view(self.port, np.asarray(memory))
        return self._staging


class LoadedBlob:
    def __init__(
        self, shared: SharedArrays, content: bytes, metadata: Metadata, timeout: float, turn: Turn | None
    ) -> None:
        sides = (metadata.inputs, metadata.outputs)
        self._inputs, self._outputs = ([_Slot(port, shared) for port in side] for side in sides)
        input_sizes, output_sizes = ([port.nbytes for port in side] for side in sides)
        self.runner = Runner(shared.context, content, input_sizes, output_sizes, timeout, turn)
        # By the ids of arrays that all ran in place. Holding the arrays keeps those ids from being reused.
        self._in_place: dict[tuple[int, ...], tuple[tuple[Memory, ...], tuple[Array, ...]]] = {}

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array] | None) -> Sequence[Array]:
        runner = self.runner
        runner.settle()  # a job that Ctrl-C interrupted may still be using the buffers
        if outputs is None:
            staged = [slot.staging() for slot in self._outputs]
            runner.run((*self._input_buffers(inputs), *[memory for memory, _ in staged]))
            return [view.copy() for _, view in staged]
        key = (*map(id, inputs), *map(id, outputs))
        if known := self._in_place.get(key):
            runner.run(known[0])
            return outputs
        buffers = self._input_buffers(inputs)
        copies = []
        for slot, array in zip(self._outputs, outputs, strict=True):
            memory = slot.memory_of(array)
            if memory is None or memory in buffers:  # a blob may write an output before it has read an input
                memory, view = slot.staging()
                copies.append((array, view))
            buffers.append(memory)
        runner.run(tuple(buffers))
        for array, view in copies:
            array[...] = view
        if not copies and all(map(_Slot.memory_of, self._inputs, inputs)):
            if len(self._in_place) >= MAX_COMMAND_LISTS:
                del self._in_place[next(iter(self._in_place))]
            self._in_place[key] = tuple(buffers), (*inputs, *outputs)
        return outputs

    def _input_buffers(self, inputs: Sequence[Array]) -> list[Memory]:
        buffers = []
        for slot, array in zip(self._inputs, inputs, strict=True):
            memory = None if array.base is None else slot.memory_of(array)
            if memory is None:
                memory, view = slot.staging()
                view[...] = array
            buffers.append(memory)
        return buffers
