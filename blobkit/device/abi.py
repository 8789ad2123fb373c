"""The part of Level Zero's C interface that blobkit calls, under the names that its headers use.

Sources: `ze_api.h` and `loader/ze_loader.h` in oneapi-src/level-zero, and `ze_graph_ext.h` and
`ze_driver_npu_ext.h` in intel/level-zero-npu-extensions. The tests compare all of it with those headers.
"""

from __future__ import annotations

import ctypes
from ctypes import c_char, c_char_p, c_float, c_int, c_size_t, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from typing import Any, ClassVar

Version = tuple[int, int]

GRAPH_EXTENSION = "ZE_extension_graph"
NPU_EXTENSION = "ZE_extension_driver_npu"
NEWEST_GRAPH_VERSION = (1, 18)
INTEL = 0x8086
_MINOR_VERSIONS = 1 << 16


class Result(IntEnum):
    SUCCESS = 0
    NOT_READY = 1
    DEVICE_LOST = 0x70000001
    OUT_OF_HOST_MEMORY = 0x70000002
    OUT_OF_DEVICE_MEMORY = 0x70000003
    MODULE_BUILD_FAILURE = 0x70000004
    DEVICE_REQUIRES_RESET = 0x70000006
    DEVICE_IN_LOW_POWER_STATE = 0x70000007
    INSUFFICIENT_PERMISSIONS = 0x70010000
    NOT_AVAILABLE = 0x70010001
    DEPENDENCY_UNAVAILABLE = 0x70020000
    UNINITIALIZED = 0x78000001
    UNSUPPORTED_VERSION = 0x78000002
    UNSUPPORTED_FEATURE = 0x78000003
    INVALID_ARGUMENT = 0x78000004
    INVALID_NULL_HANDLE = 0x78000005
    HANDLE_OBJECT_IN_USE = 0x78000006
    INVALID_NULL_POINTER = 0x78000007
    INVALID_SIZE = 0x78000008
    UNSUPPORTED_SIZE = 0x78000009
    UNSUPPORTED_ALIGNMENT = 0x7800000A
    INVALID_SYNCHRONIZATION_OBJECT = 0x7800000B
    INVALID_ENUMERATION = 0x7800000C
    UNSUPPORTED_ENUMERATION = 0x7800000D
    INVALID_NATIVE_BINARY = 0x7800000F
    UNKNOWN = 0x7FFFFFFE


ZE_INIT_FLAG_VPU_ONLY = 2
ZE_INIT_DRIVER_TYPE_FLAG_NPU = 2
ZE_DEVICE_TYPE_VPU = 5
ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE = 1
ZE_GRAPH_FORMAT_NATIVE = 1
ZE_GRAPH_FORMAT_NGRAPH_LITE = 2
ZE_GRAPH_FLAG_DISABLE_CACHING = 1
ZE_GRAPH_STAGE_INITIALIZE = 2
ZE_GRAPH_ARGUMENT_TYPE_OUTPUT = 1

# The code and the bits of each ZE_GRAPH_ARGUMENT_PRECISION that NumPy has a type for.
PRECISIONS = {
    "FP32": (0x01, 32),
    "FP16": (0x02, 16),
    "UINT16": (0x03, 16),
    "UINT8": (0x04, 8),
    "INT32": (0x05, 32),
    "INT16": (0x06, 16),
    "INT8": (0x07, 8),
    "UINT32": (0x0A, 32),
    "BOOLEAN": (0x0E, 8),
    "FP64": (0x0F, 64),
    "UINT64": (0x10, 64),
    "INT64": (0x11, 64),
}


class Struct(ctypes.Structure):
    """A structure that fills in its own `stype`, if it has one."""

    stype_value: ClassVar[int | None] = None

    def __init__(self, **fields: object) -> None:
        super().__init__(**fields)
        if self.stype_value is not None:
            self.stype = self.stype_value


def _struct(c_name: str, stype: int | None, /, **fields: Any) -> Any:
    header = {} if stype is None else {"stype": c_uint32, "pNext": c_void_p}
    return type(c_name, (Struct,), {"_fields_": list((header | fields).items()), "stype_value": stype})


_NAME = c_char * 256

ComponentVersion = _struct(
    "zel_component_version_t",
    None,
    component_name=c_char * 64,
    spec_version=c_uint32,
    component_lib_version=c_int * 3,
)
InitDriverTypeDesc = _struct("ze_init_driver_type_desc_t", 0x20021, flags=c_uint32)
DriverProperties = _struct("ze_driver_properties_t", 0x1, uuid=c_uint8 * 16, driverVersion=c_uint32)
ExtensionProperties = _struct("ze_driver_extension_properties_t", None, name=_NAME, version=c_uint32)
ExtensionRequest = _struct(
    "ze_driver_extension_npu_ext_t", 0x1, name=c_char_p, version=c_uint32, ppFunctionAddress=c_void_p
)
DeviceProperties = _struct(
    "ze_device_properties_t",
    0x3,
    type=c_uint32,
    vendorId=c_uint32,
    deviceId=c_uint32,
    flags=c_uint32,
    subdeviceId=c_uint32,
    coreClockRate=c_uint32,
    maxMemAllocSize=c_uint64,
    maxHardwareContexts=c_uint32,
    maxCommandQueuePriority=c_uint32,
    numThreadsPerEU=c_uint32,
    physicalEUSimdWidth=c_uint32,
    numEUsPerSubslice=c_uint32,
    numSubslicesPerSlice=c_uint32,
    numSlices=c_uint32,
    timerResolution=c_uint64,
    timestampValidBits=c_uint32,
    kernelTimestampValidBits=c_uint32,
    uuid=c_uint8 * 16,
    name=_NAME,
)
QueueGroupProperties = _struct(
    "ze_command_queue_group_properties_t",
    0x6,
    flags=c_uint32,
    maxMemoryFillPatternSize=c_size_t,
    numQueues=c_uint32,
)
ContextDesc = _struct("ze_context_desc_t", 0xD, flags=c_uint32)
QueueDesc = _struct(
    "ze_command_queue_desc_t",
    0xE,
    ordinal=c_uint32,
    index=c_uint32,
    flags=c_uint32,
    mode=c_uint32,
    priority=c_uint32,
)
ListDesc = _struct("ze_command_list_desc_t", 0xF, commandQueueGroupOrdinal=c_uint32, flags=c_uint32)
FenceDesc = _struct("ze_fence_desc_t", 0x12, flags=c_uint32)
HostMemoryDesc = _struct("ze_host_mem_alloc_desc_t", 0x16, flags=c_uint32)

_DEVICE_GRAPH = {
    "graphExtensionVersion": c_uint32,
    "compilerVersion": c_uint16 * 2,
    "graphFormatsSupported": c_uint32,
    "maxOVOpsetVersionSupported": c_uint32,
}
DeviceGraphProperties = _struct("ze_device_graph_properties_t", 0x1, **_DEVICE_GRAPH)
DeviceGraphProperties2 = _struct(
    "ze_device_graph_properties_2_t",
    0xF,
    **_DEVICE_GRAPH,
    elfVersion=c_uint32 * 3,
    runtimeVersion=c_uint32 * 3,
)
_GRAPH_DESC = {"format": c_uint32, "inputSize": c_size_t, "pInput": c_char_p, "pBuildFlags": c_char_p}
GraphDesc = _struct("ze_graph_desc_t", 0x2, **_GRAPH_DESC)
GraphDesc2 = _struct("ze_graph_desc_2_t", 0xE, **_GRAPH_DESC, flags=c_uint32)
GraphProperties = _struct("ze_graph_properties_t", 0x3, numGraphArgs=c_uint32)
GraphProperties2 = _struct("ze_graph_properties_2_t", 0x10, numGraphArgs=c_uint32, initStageRequired=c_uint32)
_ARGUMENT = {
    "name": _NAME,
    "type": c_uint32,
    "dims": c_uint32 * 5,
    "networkPrecision": c_uint32,
    "networkLayout": c_uint32,
    "devicePrecision": c_uint32,
    "deviceLayout": c_uint32,
}
ArgumentProperties = _struct("ze_graph_argument_properties_t", 0x4, **_ARGUMENT)
ArgumentProperties3 = _struct(
    "ze_graph_argument_properties_3_t",
    0xD,
    **_ARGUMENT,
    quantReverseScale=c_float,
    quantZeroPoint=c_uint8,
    dims_count=c_uint32,
    debug_friendly_name=_NAME,
    associated_tensor_names=_NAME * 32,
    associated_tensor_names_count=c_uint32,
)

_P = c_void_p
_U32 = c_uint32

# The loader's exports and their parameters. Each returns a Result.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "zelLoaderGetVersions": (_P, _P),
    "zeInitDrivers": (_P, _P, _P),
    "zeInit": (_U32,),
    "zeDriverGet": (_P, _P),
    "zeDriverGetProperties": (_P, _P),
    "zeDriverGetExtensionProperties": (_P, _P, _P),
    "zeDriverGetExtensionFunctionAddress": (_P, _P, _P),
    "zeDeviceGet": (_P, _P, _P),
    "zeDeviceGetProperties": (_P, _P),
    "zeDeviceGetCommandQueueGroupProperties": (_P, _P, _P),
    "zeContextCreate": (_P, _P, _P),
    "zeContextDestroy": (_P,),
    "zeMemAllocHost": (_P, _P, c_size_t, c_size_t, _P),
    "zeMemFree": (_P, _P),
    "zeCommandQueueCreate": (_P, _P, _P, _P),
    "zeCommandQueueExecuteCommandLists": (_P, _U32, _P, _P),
    "zeCommandQueueDestroy": (_P,),
    "zeCommandListCreate": (_P, _P, _P, _P),
    "zeCommandListClose": (_P,),
    "zeCommandListDestroy": (_P,),
    "zeFenceCreate": (_P, _P, _P),
    "zeFenceHostSynchronize": (_P, c_uint64),
    "zeFenceReset": (_P,),
    "zeFenceDestroy": (_P,),
}

# Of the graph extension's table: each function's slot, the version that added it, and its parameters.
GRAPH_SLOTS: dict[str, tuple[int, Version, tuple[Any, ...]]] = {
    "pfnCreate": (0, (1, 0), (_P, _P, _P, _P)),
    "pfnDestroy": (1, (1, 0), (_P,)),
    "pfnGetProperties": (2, (1, 0), (_P, _P)),
    "pfnGetArgumentProperties": (3, (1, 0), (_P, _U32, _P)),
    "pfnSetArgumentValue": (4, (1, 0), (_P, _U32, _P)),
    "pfnAppendGraphInitialize": (5, (1, 0), (_P, _P, _P, _U32, _P)),
    "pfnAppendGraphExecute": (6, (1, 0), (_P, _P, _P, _P, _U32, _P)),
    "pfnGetNativeBinary": (7, (1, 0), (_P, _P, _P)),
    "pfnDeviceGetGraphProperties": (8, (1, 0), (_P, _P)),
    "pfnGetArgumentProperties3": (11, (1, 2), (_P, _U32, _P)),
    "pfnBuildLogGetString": (15, (1, 4), (_P, _P, _P)),
    "pfnCreate2": (16, (1, 5), (_P, _P, _P, _P)),
    "pfnDeviceGetGraphProperties2": (19, (1, 6), (_P, _P)),
    "pfnGetProperties2": (21, (1, 8), (_P, _P)),
    "pfnGraphInitialize": (22, (1, 8), (_P,)),
}
NPU_SLOTS: dict[str, tuple[int, Version, tuple[Any, ...]]] = {"pfnGetExtension": (0, (1, 0), (_P, _P))}


def unpack_version(word: int) -> Version:
    """The major number is in the high half."""
    return divmod(word, _MINOR_VERSIONS)


def pack_version(version: Version) -> int:
    major, minor = version
    return major * _MINOR_VERSIONS + minor
