"""ONNX's operators, each with the attributes and operands that are drawn for it."""
