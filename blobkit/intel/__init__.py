"""Intel's graph compiler: installing it, its build flags, and running it with no NPU."""
