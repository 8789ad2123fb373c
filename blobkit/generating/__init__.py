"""C kernels made from a model's own ONNX nodes, and the trials that show them, or Intel's, to be right."""
