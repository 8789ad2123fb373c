"""The real NPU: running on it, compiling through its driver, and finding out why it does not work.

`abi` declares Level Zero's C interface, and `driver`, `context` and `runner` wrap it. Those and `worker`
need only the standard library, so that the child process starts quickly. `session` is the backend.
"""
