"""The kinds of fault that the emulator's callers tell apart."""

from blobkit._base.errors import KernelFault


class NotModelled(KernelFault):
    """The kernel reached something that the emulator refuses to guess at. A device may still run it."""


class ShaveLimitExceeded(KernelFault):
    """The kernel ran out of stack or of cycles, of which its host build has more."""
