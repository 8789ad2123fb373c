"""SHAVE kernels as data: their files, their names, and the parameters that they receive."""
