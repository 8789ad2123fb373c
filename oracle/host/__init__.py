"""A kernel's host build: the same C, compiled to WebAssembly and run in a sandbox with 32-bit pointers.

It shares clang's front end with the SHAVE compiler, and nothing after that: no back end, no runtime.
"""

from blobkit.oracle.host.build import build_host_kernel
from blobkit.oracle.host.sandbox import HostKernel, HostStandIn

__all__ = ["HostKernel", "HostStandIn", "build_host_kernel"]
