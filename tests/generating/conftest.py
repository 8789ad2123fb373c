import pytest

pytest.importorskip("emx_onnx_cgen", reason="needs the generate extra")
