"""A context on one NPU, and the memory and graphs that are made from it.

Each object keeps alive what it was made from, so they are released in an order that the driver allows.
"""

from __future__ import annotations

import ctypes
import math
import os
import weakref
from collections.abc import Callable
from ctypes import byref, c_size_t, c_void_p
from typing import Any, NamedTuple

from blobkit.device import abi
from blobkit.device.driver import Device
from blobkit.device.errors import explain

_PAGE = 4096
_BITS = dict(abi.PRECISIONS.values())


def releaser(owner: object, function: Callable[..., int], *handles: int, keep: object) -> Callable[[], Any]:
    """Calls `function` once: when asked to, or when `owner` is collected. `keep` lives until then."""
    finalizer = weakref.finalize(owner, _release, os.getpid(), function, handles, keep)
    finalizer.atexit = False  # the system frees it all, even while a job is running
    return finalizer


def _release(pid: int, function: Callable[..., int], handles: tuple[int, ...], _keep: object) -> None:
    if os.getpid() == pid:  # a forked child shares its parent's device file
        function(*handles)


class Context:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.api = device.api
        self.handle = self.api.create("zeContextCreate", device.driver, byref(abi.ContextDesc()))
        releaser(self, self.api["zeContextDestroy"], self.handle, keep=device)


class Memory:
    """Zeroed bytes that both the host and the NPU can reach. `numpy.asarray` gives a view that owns them."""

    def __init__(self, context: Context, size: int) -> None:
        self.size = size
        self.address = context.api.create(
            "zeMemAllocHost", context.handle, byref(abi.HostMemoryDesc()), max(size, 1), _PAGE
        )
        releaser(self, context.api["zeMemFree"], context.handle, self.address, keep=context)
        ctypes.memset(self.address, 0, size)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {"version": 3, "typestr": "|u1", "shape": (self.size,), "data": (self.address, False)}


class Argument(NamedTuple):
    is_output: bool
    size: int  # in bytes; 0 for a type that blobkit does not know


class Graph:
    """A blob, or a model that the driver compiles into one."""

    def __init__(
        self, context: Context, content: bytes, form: int = abi.ZE_GRAPH_FORMAT_NATIVE, flags: str = ""
    ) -> None:
        self.context = context
        self.api = context.api
        call = "pfnCreate2"
        kind = abi.GraphDesc2
        if call not in self.api:
            call = "pfnCreate"
            kind = abi.GraphDesc
        request = kind(format=form, inputSize=len(content), pInput=content, pBuildFlags=flags.encode())
        if kind is abi.GraphDesc2:  # blobkit has a cache of its own, which it can check
            request.flags = abi.ZE_GRAPH_FLAG_DISABLE_CACHING
        handle = c_void_p()
        self.call(call, context.handle, context.device.handle, byref(request), byref(handle))
        self.handle = handle.value or 0
        # The driver reads `content` again later, and the request holds it.
        self.close = releaser(self, self.api["pfnDestroy"], self.handle, keep=(context, request))

    def call(self, name: str, *arguments: object) -> None:
        if code := self.api[name](*arguments):
            raise explain(name, code, self.context.device.last_log())

    def _properties(self) -> Any:
        if "pfnGetProperties2" in self.api:
            return self.api.query("pfnGetProperties2", abi.GraphProperties2, self.handle)
        return self.api.query("pfnGetProperties", abi.GraphProperties, self.handle)

    def initializes_directly(self) -> bool:
        """If not, it is initialised by a job."""
        return bool(getattr(self._properties(), "initStageRequired", 0) & abi.ZE_GRAPH_STAGE_INITIALIZE)

    def arguments(self) -> list[Argument]:
        call = "pfnGetArgumentProperties3"
        kind = abi.ArgumentProperties3
        if call not in self.api:
            call = "pfnGetArgumentProperties"
            kind = abi.ArgumentProperties
        found = (self.api.query(call, kind, self.handle, k) for k in range(self._properties().numGraphArgs))
        return [
            Argument(
                one.type == abi.ZE_GRAPH_ARGUMENT_TYPE_OUTPUT,
                math.prod(dim or 1 for dim in one.dims) * _BITS.get(one.devicePrecision, 0) // 8,
            )
            for one in found
        ]

    def native_binary(self) -> bytes:
        size = c_size_t()
        self.call("pfnGetNativeBinary", self.handle, byref(size), None)
        binary = ctypes.create_string_buffer(size.value)
        self.call("pfnGetNativeBinary", self.handle, byref(size), binary)
        return binary.raw[: size.value]
