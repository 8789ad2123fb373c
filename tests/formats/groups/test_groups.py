"""Inferred groups, against the names in a profiling build."""

import random

import numpy as np
import pytest

import blobkit as npu
from blobkit.formats.blob import BlobFile
from blobkit.formats.readers.profiling import invocation_names, node_of
from tests.data import BLOBS


def stock_graph(seed):
    """Few kinds of operation, so that many nodes share their code."""
    chance, generator = random.Random(seed), np.random.default_rng(seed)
    shape = chance.choice([(1, 16, 8, 8), (1, 32, 24, 24), (1, 16, 33, 17), (1, 32, 128, 128)])
    inputs = [npu.input(name, shape=shape, dtype="f16") for name in "ab"]
    tensors, unused, made = list(inputs), list(inputs), set()
    for number in range(chance.randint(4, 12)):
        kind = chance.choice(["Abs", "Abs", "Sin", "Maximum", "Convolution"])
        operands = chance.sample(tensors[-4:], 2 if kind == "Maximum" else 1)
        if (kind, *operands) in made:
            continue
        made.add((kind, *operands))
        unused = [tensor for tensor in unused if tensor not in operands]
        if kind == "Convolution":
            operands.append(npu.constant(generator.standard_normal((shape[1], shape[1], 1, 1)).astype("f2")))
        tensors.append(npu.op(kind, *operands, _name=f"n{number}"))
        unused.append(tensors[-1])
    outputs = [npu.Cos(tensor) if tensor in inputs else tensor for tensor in unused]
    return npu.Graph(inputs, outputs)


def named_and_inferred(offline, seed):
    ir = npu.serialize_ir(stock_graph(seed))
    blob = BlobFile(offline.compile_ir(ir.xml, ir.weights, config={"PERF_COUNT": "YES"}))
    named = {}
    for task, name in zip(blob.schedule.invocations, invocation_names(blob.elf, blob.schedule), strict=True):
        if task.code:
            named.setdefault((node_of(name), task.code), []).append(task.index)
    return sorted(named.values()), sorted([task.index for task in group.invocations] for group in blob.groups)


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_the_named_nodes(offline, seed):
    named, inferred = named_and_inferred(offline, seed)
    assert inferred == named


def test_nodes_that_share_their_code_are_told_apart():
    first, second, third = BlobFile(BLOBS["abs_sqrt_abs"].read_bytes()).groups
    assert first.code == third.code != second.code
    assert [len(group.invocations) for group in (first, second, third)] == [4, 4, 4]


def test_attributes_that_follow_the_chunks_size_do_not_split_a_group(corpus):
    (group,) = BlobFile((corpus / "2026.5.1/5010/softmax.blob").read_bytes()).groups
    assert len({task.parameters.attributes for task in group.invocations}) > 1


def test_a_plain_build_has_no_names():
    plain = BlobFile(BLOBS["mlp"].read_bytes())
    assert invocation_names(plain.elf, plain.schedule) is None
