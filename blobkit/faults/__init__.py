"""The catalogue of faults in Intel's compiler and kernels, and finding the nodes of a model that meet one."""
