"""The `builtin` compiler: NPU3720 blobs for graphs made only of custom nodes, with no tool of Intel's.

`split` cuts each node's work into chunks, `planner` turns those into stages of DMA and kernel calls, and
`linker` writes the stages as a blob.
"""
