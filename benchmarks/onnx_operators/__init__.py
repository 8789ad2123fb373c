"""ONNX's own operator tests through Intel's compiler and the emulator, stock and with generated kernels."""
