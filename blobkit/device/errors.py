"""What each of Level Zero's result codes means for the user, and what to do about it."""

from __future__ import annotations

import sys

from blobkit._base.errors import BlobkitError, KernelFault, MissingToolError, ToolError, UnsupportedError
from blobkit._base.text import printable
from blobkit.device.abi import Result


class DeviceLost(KernelFault):
    """A job hung, failed or outlasted its deadline. Everything made from its context is unusable."""


class CallFailed(ToolError):
    """The driver returned an error for which neither the blob nor a job is known to be at fault."""


class Refused(UnsupportedError):
    """The driver did not accept a blob or a model."""


DOCTOR = "Run `blobkit doctor`: it names what is missing, and the fix."
UPDATE_DRIVER = (
    "Install Intel's latest NPU driver for Windows."
    if sys.platform == "win32"
    else "Install the latest release of intel/linux-npu-driver, all its packages together."
)
WHERE_HANGS_SHOW = (
    "See the System log in Event Viewer, and the dumps in %SystemRoot%\\LiveKernelReports. "
    "If the NPU stays down, disable and enable it in Device Manager."
    if sys.platform == "win32"
    else "See the kernel log (`sudo dmesg | grep intel_vpu`) and the crash dump "
    "(/sys/class/devcoredump/devcd*/data, kept for a few minutes). "
    "If the NPU stays down: `sudo modprobe -r intel_vpu && sudo modprobe intel_vpu`."
)
AFTER_A_LOSS = f"Nothing was retried. Try the blob with `--backend emulator`.\n{WHERE_HANGS_SHOW}"

_REPORT = "Update the driver. If that does not help, report this with the output of `blobkit doctor --json`."
_VERIFY = "Run `blobkit verify` on it, and compile or patch it again."
_FREE_MEMORY = "Close other programs that use the NPU, or use smaller tensors."
_BAD_CALL = ("the driver rejected one of blobkit's arguments", _REPORT)
_MEANINGS = {
    Result.NOT_READY: ("the device is still busy", "Wait for its other jobs to end."),
    Result.DEVICE_LOST: ("the NPU hung or was reset", AFTER_A_LOSS),
    Result.DEVICE_REQUIRES_RESET: ("the NPU needs a reset", AFTER_A_LOSS),
    Result.OUT_OF_HOST_MEMORY: ("there is not enough memory that the NPU can reach", _FREE_MEMORY),
    Result.OUT_OF_DEVICE_MEMORY: ("the NPU has no free context or memory", _FREE_MEMORY),
    Result.MODULE_BUILD_FAILURE: ("the driver could not build the graph", "Check the model."),
    Result.DEVICE_IN_LOW_POWER_STATE: ("the NPU is asleep", "Leave power saving, and run it again."),
    Result.INSUFFICIENT_PERMISSIONS: ("this user may not open the NPU", DOCTOR),
    Result.NOT_AVAILABLE: ("the NPU is not available", DOCTOR),
    Result.DEPENDENCY_UNAVAILABLE: ("a library that the driver needs is missing", DOCTOR),
    Result.UNINITIALIZED: ("there is no NPU, no driver for it, or no permission to open it", DOCTOR),
    Result.UNSUPPORTED_VERSION: ("the driver and its compiler are from different releases", UPDATE_DRIVER),
    Result.UNSUPPORTED_FEATURE: ("this driver cannot do that", UPDATE_DRIVER),
    Result.INVALID_ARGUMENT: _BAD_CALL,
    Result.INVALID_NULL_HANDLE: _BAD_CALL,
    Result.HANDLE_OBJECT_IN_USE: ("a job is still using the object", "Wait for it to end."),
    Result.INVALID_NULL_POINTER: _BAD_CALL,
    Result.INVALID_SIZE: ("the input is empty or has the wrong size", "Check the file."),
    Result.UNSUPPORTED_SIZE: ("the driver cannot allocate that much at once", "Use smaller tensors."),
    Result.UNSUPPORTED_ALIGNMENT: _BAD_CALL,
    Result.INVALID_SYNCHRONIZATION_OBJECT: _BAD_CALL,
    Result.INVALID_ENUMERATION: _BAD_CALL,
    Result.UNSUPPORTED_ENUMERATION: _BAD_CALL,
    Result.INVALID_NATIVE_BINARY: (
        "the blob is for another chip, needs more tiles, or is newer than the driver or the firmware",
        f"Compile it for this device, with `--compiler driver`. Or: {UPDATE_DRIVER}",
    ),
    Result.UNKNOWN: ("the driver gave no reason", _REPORT),
}

_CREATING = ("pfnCreate", "pfnCreate2")
_RUNNING = ("zeCommandQueueExecuteCommandLists", "zeFenceHostSynchronize")
# Where a code means something more definite from one call than from others.
_BY_CALL: dict[tuple[str, int], tuple[type[BlobkitError], str, str]] = {
    **{
        (call, code): (Refused, meaning, advice)
        for call in _CREATING
        for code, (meaning, advice) in {
            Result.INVALID_NATIVE_BINARY: _MEANINGS[Result.INVALID_NATIVE_BINARY],
            Result.INVALID_SIZE: _MEANINGS[Result.INVALID_SIZE],
            Result.MODULE_BUILD_FAILURE: _MEANINGS[Result.MODULE_BUILD_FAILURE],
            Result.INVALID_ARGUMENT: ("the blob's header, notes or metadata are damaged", _VERIFY),
            Result.UNSUPPORTED_FEATURE: ("the driver cannot read this input", UPDATE_DRIVER),
            Result.UNKNOWN: ("the driver could not load it", _VERIFY),
        }.items()
    },
    **{
        (call, Result.UNKNOWN): (Refused, "the blob has a bad relocation, section or entry point", _VERIFY)
        for call in ("pfnGraphInitialize", "pfnAppendGraphInitialize")
    },
    **{
        (call, Result.UNKNOWN): (DeviceLost, "the job failed, as after a stray memory access", AFTER_A_LOSS)
        for call in _RUNNING
    },
    ("pfnAppendGraphExecute", Result.UNINITIALIZED): (
        CallFailed,
        "a buffer is too short, unbound, or not the driver's",
        _REPORT,
    ),
}
_KINDS: dict[int, type[BlobkitError]] = {
    Result.DEVICE_LOST: DeviceLost,
    Result.DEVICE_REQUIRES_RESET: DeviceLost,
    Result.UNINITIALIZED: MissingToolError,
    Result.INSUFFICIENT_PERMISSIONS: MissingToolError,
    Result.NOT_AVAILABLE: MissingToolError,
    Result.DEPENDENCY_UNAVAILABLE: MissingToolError,
}


def explain(call: str, code: int, log: str = "") -> BlobkitError:
    """The error for a failed call. `log` is the driver's own account, if it gave one."""
    known = Result(code) if code in list(Result) else None
    general = _MEANINGS[known] if known else ("blobkit does not know this code", _REPORT)
    kind, meaning, advice = _BY_CALL.get((call, code), (_KINDS.get(code, CallFailed), *general))
    name = f"{known.name}, {code:#x}" if known else f"{code:#x}"
    said = "\nThe driver says: " + printable(log, keep="\n") if log else ""
    return kind(f"{meaning} ({call} returned {name}){said}", advice)
