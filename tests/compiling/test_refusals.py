"""A refusal by Intel's compiler moves the node that it is blamed on to its next carrier."""

from xml.etree import ElementTree

import pytest

import blobkit as npu
from blobkit.compiling.intel import compile_with_intel
from blobkit.compiling.requests import requests_of
from blobkit.intel.diagnostics import Refusal, compile_error


def carriers_tried(log, reword=str):
    x = npu.input("x", shape=(1, 64), dtype="f16")
    graph = npu.Graph([x], [npu.Exp(npu.custom(x, source=b"", name="mine"), _name="stock")])
    tried = []

    def refuse(ir, config):
        tried.append(ElementTree.fromstring(ir.xml).find(".//layer[@name='mine']").get("type"))
        error = compile_error(Refusal(log, ""), ir.xml)
        error.cause = reword(error.cause)
        raise error

    with pytest.raises(npu.CompileError):
        compile_with_intel(graph, requests_of(graph), refuse, {})
    return tried


def test_a_blamed_node_moves_on_however_the_error_is_worded():
    assert len(set(carriers_tried('failed at name = "mine"', reword=str.upper))) > 1


def test_a_refusal_of_another_node_is_final():
    assert carriers_tried('failed at name = "stock"', reword=lambda cause: f"{cause} 'mine'") == ["Abs"]
