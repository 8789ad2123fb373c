"""The kinds of error that the emulator's callers tell apart."""

from blobkit._base.errors import STATUS_NAMES, KernelFault, NativeError, UnsupportedError

GAP_ADVICE = (
    "This is a limit of blobkit's emulator, and says nothing against the blob. "
    "Run it on an NPU (`--backend npu`), and report this message so that the gap can be closed."
)


class NotModelled(NativeError, UnsupportedError):
    """The run reached something that the emulator refuses to guess at. A device may still run it."""

    status = STATUS_NAMES.index("not implemented")

    def __init__(self, cause: str, advice: str = "", *, file: object = None) -> None:
        super().__init__(cause, advice or GAP_ADVICE, file=file)


class ShaveLimitExceeded(KernelFault):
    """The kernel ran out of stack or of cycles, of which its host build has more."""


class StackOverflow(ShaveLimitExceeded):
    """It ran out of stack."""
