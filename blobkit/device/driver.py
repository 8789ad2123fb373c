"""Loading Level Zero into this process, and finding its NPUs."""

from __future__ import annotations

import ctypes
import math
import re
from collections.abc import Callable, Iterator, Mapping
from ctypes import byref, c_size_t, c_uint32, c_void_p
from functools import cache
from typing import Any

from blobkit._base.errors import BlobkitError, MissingToolError
from blobkit.device import abi
from blobkit.device.errors import DOCTOR, UPDATE_DRIVER, explain
from blobkit.device.info import DeviceInfo, dotted

_FIRST_SOUND_INIT_DRIVERS = (1, 18, 5)  # earlier loaders export zeInitDrivers, and OpenVINO avoids it there
_GRAPH_EXTENSION = re.compile(rf"{abi.GRAPH_EXTENSION}(_\d+_\d+)?")


class Api:
    """C functions by name. Indexing gives the bare function; `call` raises when it fails."""

    def __init__(self, functions: Mapping[str, Callable[..., int]]) -> None:
        self.functions = dict(functions)

    def __contains__(self, name: str) -> bool:
        return name in self.functions

    def __getitem__(self, name: str) -> Callable[..., int]:
        if name not in self.functions:
            raise MissingToolError(f"this Level Zero has no {name}", UPDATE_DRIVER)
        return self.functions[name]

    def call(self, name: str, *arguments: object) -> None:
        if code := self[name](*arguments):
            raise explain(name, code)

    def create(self, name: str, *arguments: object) -> int:
        """Call a function whose last parameter receives a handle."""
        handle = c_void_p()
        self.call(name, *arguments, byref(handle))
        if not handle.value:
            raise explain(name, abi.Result.INVALID_NULL_HANDLE)
        return handle.value

    def query(self, name: str, kind: Any, *arguments: object) -> Any:
        """Call a function whose last parameter receives a structure."""
        properties = kind()
        self.call(name, *arguments, byref(properties))
        return properties

    def listed(self, name: str, kind: Any, *before: object, after: tuple[object, ...] = ()) -> list[Any]:
        """Call a function twice: for a count, then for that many entries."""
        count = c_uint32()
        self.call(name, *before, byref(count), None, *after)
        entries = (kind * count.value)(*(kind() for _ in range(count.value)))
        if count.value:
            self.call(name, *before, byref(count), entries, *after)
        return list(entries[: count.value])


def _table(
    address: int, slots: Mapping[str, tuple[int, abi.Version, tuple[Any, ...]]], version: abi.Version
) -> dict[str, Callable[..., int]]:
    """A table ends with its version's last slot, so none that is newer may even be read."""
    pointers = ctypes.cast(address, ctypes.POINTER(c_void_p))
    return {
        name: ctypes.CFUNCTYPE(c_uint32, *parameters)(pointers[slot])
        for name, (slot, since, parameters) in slots.items()
        if since <= version and pointers[slot]
    }


class Device:
    """One NPU, with the loader's functions and those of its driver's graph extension."""

    def __init__(self, loader: Api, driver: int, handle: int) -> None:
        self.driver = driver
        self.handle = handle
        extensions = {
            entry.name.decode(errors="replace"): abi.unpack_version(entry.version)
            for entry in loader.listed("zeDriverGetExtensionProperties", abi.ExtensionProperties, driver)
        }
        # Old drivers list each version of the table under a name of its own.
        names = sorted(filter(_GRAPH_EXTENSION.fullmatch, extensions))
        if not names:
            raise MissingToolError("the NPU's driver has no graph extension", UPDATE_DRIVER)
        name = max(names, key=extensions.__getitem__)
        self.graph_version = extensions[name]
        if self.graph_version[0] != abi.NEWEST_GRAPH_VERSION[0]:
            raise MissingToolError(
                f"the driver's graph extension has version {dotted(self.graph_version)}", "Upgrade blobkit."
            )
        version = min(self.graph_version, abi.NEWEST_GRAPH_VERSION)
        if abi.NPU_EXTENSION in extensions:
            address = self._negotiate(loader, name, version)
        else:
            address = loader.create("zeDriverGetExtensionFunctionAddress", driver, name.encode())
        self.api = Api(loader.functions | _table(address, abi.GRAPH_SLOTS, version))

    def _negotiate(self, loader: Api, name: str, version: abi.Version) -> int:
        outer = loader.create("zeDriverGetExtensionFunctionAddress", self.driver, abi.NPU_EXTENSION.encode())
        table = c_void_p()
        request = abi.ExtensionRequest(
            name=name.encode(), version=abi.pack_version(version), ppFunctionAddress=ctypes.addressof(table)
        )
        Api(_table(outer, abi.NPU_SLOTS, (1, 0))).call("pfnGetExtension", self.driver, byref(request))
        if not table.value:
            raise explain("pfnGetExtension", abi.Result.UNSUPPORTED_FEATURE)
        return table.value

    def graph_properties(self) -> Any:
        if "pfnDeviceGetGraphProperties2" in self.api:
            return self.api.query("pfnDeviceGetGraphProperties2", abi.DeviceGraphProperties2, self.handle)
        return self.api.query("pfnDeviceGetGraphProperties", abi.DeviceGraphProperties, self.handle)

    def compute_group(self) -> int:
        groups = self.api.listed(
            "zeDeviceGetCommandQueueGroupProperties", abi.QueueGroupProperties, self.handle
        )
        computes = abi.ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE
        return next((ordinal for ordinal, group in enumerate(groups) if group.flags & computes), 0)

    def last_log(self) -> str:
        """Why this thread's last graph call failed; empty if the driver does not say."""
        size = c_uint32()
        if "pfnBuildLogGetString" not in self.api:
            return ""
        read_log = self.api["pfnBuildLogGetString"]
        if read_log(None, byref(size), None) != abi.Result.SUCCESS:
            return ""
        text = ctypes.create_string_buffer(size.value + 1)
        read_log(None, byref(size), text)
        return text.value.decode(errors="replace").strip()


def _load(path: str) -> Api:
    try:
        library = ctypes.CDLL(path)
    except OSError as error:
        raise MissingToolError(f"cannot load Level Zero: {error}", DOCTOR) from None
    functions = {}
    for name, parameters in abi.FUNCTIONS.items():
        if function := getattr(library, name, None):
            function.argtypes = parameters
            function.restype = c_uint32
            functions[name] = function
    return Api(functions)


def _loader_version(loader: Api) -> tuple[int, ...] | None:
    """The loader lists its components while it initialises. Before that, the list is empty."""
    count = c_size_t()
    if "zelLoaderGetVersions" not in loader or loader["zelLoaderGetVersions"](byref(count), None):
        return None
    components = (abi.ComponentVersion * count.value)()
    loader["zelLoaderGetVersions"](byref(count), components)
    return next((tuple(c.component_lib_version) for c in components if c.component_name == b"loader"), None)


def _drivers(loader: Api) -> list[int]:
    code = loader["zeInit"](abi.ZE_INIT_FLAG_VPU_ONLY)
    if "zeInitDrivers" in loader and (_loader_version(loader) or (math.inf,)) >= _FIRST_SOUND_INIT_DRIVERS:
        wanted = abi.InitDriverTypeDesc(flags=abi.ZE_INIT_DRIVER_TYPE_FLAG_NPU)
        try:
            if found := loader.listed("zeInitDrivers", c_void_p, after=(byref(wanted),)):
                return found
        except BlobkitError:
            pass  # a driver older than this call is still found by the one that it replaced
    if code:
        raise explain("zeInit", code)
    return loader.listed("zeDriverGet", c_void_p)


def _npus(loader: Api) -> Iterator[tuple[int, int, Device, Any]]:
    for driver_index, driver in enumerate(_drivers(loader)):
        for device_index, handle in enumerate(loader.listed("zeDeviceGet", c_void_p, driver)):
            properties = loader.query("zeDeviceGetProperties", abi.DeviceProperties, handle)
            if (properties.type, properties.vendorId) == (abi.ZE_DEVICE_TYPE_VPU, abi.INTEL):
                yield driver_index, device_index, Device(loader, driver, handle), properties


def _stated_version(properties: Any, field: str) -> str | None:
    numbers = tuple(getattr(properties, field, ()))
    return dotted(numbers) if any(numbers) else None


@cache
def open_devices(path: str) -> tuple[tuple[Device, DeviceInfo], ...]:
    """Every NPU that the loader at `path` finds. There is at least one."""
    loader = _load(path)
    found = []
    for index, (driver_index, device_index, device, properties) in enumerate(_npus(loader)):
        graph = device.graph_properties()
        loader_version = _loader_version(loader)
        info = DeviceInfo(
            index=index,
            driver_index=driver_index,
            device_index=device_index,
            name=properties.name.decode(errors="replace"),
            vendor_id=properties.vendorId,
            device_id=properties.deviceId,
            tiles=properties.numSlices,
            driver_version=loader.query(
                "zeDriverGetProperties", abi.DriverProperties, device.driver
            ).driverVersion,
            graph_extension_version=abi.pack_version(device.graph_version),
            compiler_version=(graph.compilerVersion[0], graph.compilerVersion[1]),
            has_compiler=bool(graph.graphFormatsSupported & abi.ZE_GRAPH_FORMAT_NGRAPH_LITE),
            loader_version=dotted(loader_version) if loader_version else None,
            loader_abi=_stated_version(graph, "elfVersion"),
            mapped_inference=_stated_version(graph, "runtimeVersion"),
        )
        found.append((device, info))
    if not found:
        raise MissingToolError("Level Zero lists no Intel NPU", DOCTOR)
    return tuple(found)


def open_device(path: str, index: int) -> Device:
    devices = open_devices(path)
    if index >= len(devices):
        raise MissingToolError(f"npu:{index} has gone", DOCTOR)
    return devices[index][0]
