"""The DPU's workloads on the host, from the bytes in CMX."""
