"""Reading ONNX through OpenVINO, whatever nodes it holds. These modules need `onnx` and `openvino`."""
