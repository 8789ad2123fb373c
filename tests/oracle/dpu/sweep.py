"""Random chains of DPU work through Intel's compiler and the emulator, against OpenVINO on the CPU.

python -m tests.oracle.dpu.sweep FIRST_SEED LAST_SEED
"""

import argparse
from collections import Counter

import numpy as np

from blobkit._base.errors import BlobkitError, CompileError
from blobkit.oracle.emulator import emulate
from tests.oracle.dpu.models import CHIPS, Net

MIN_COSINE = {False: 0.9999, True: 0.995}  # by whether activations are quantised


def layers(net, quantised):
    op = net.op

    def pick(*choices):
        return choices[net.rng.integers(len(choices))]

    def conv(x, channels, size, *geometry):
        return net.conv(
            x, channels, size, *geometry, quantised=quantised or pick(True, False), density=pick(1, 1, 0.3)
        )

    def padded(x):
        pads = np.int64([0, 0, 1, 1])
        return conv(op.pad(x, pads, pads, pick("reflect", "edge")), 32, 3)

    return {
        "conv": lambda x: conv(x, pick(3, 16, 24, 64, 100), pick(1, 3, 5), pick(1, 2)),
        "dilated": lambda x: conv(x, pick(None, 32), 3, 1, 2),
        "depthwise": lambda x: conv(x, None, pick(3, 5, 7), pick(1, 2)),
        "relu": lambda x: op.relu(conv(x, 32, 1)),
        "leaky": lambda x: net.leaky(conv(x, 48, 3), pick(0.1, 0.3)),
        "function": lambda x: pick(op.swish, op.sigmoid, op.tanh, op.hswish)(conv(x, 32, 1)),
        "deconv": lambda x: net.deconv(x, pick(8, 32), pick(2, 3, 4), quantised=quantised),
        "resize": lambda x: conv(net.resize(x, 2, pick("nearest", "linear_onnx")), 16, 1),
        "pad": padded,
        "max pool": lambda x: net.max_pool(x, pick(2, 3), pick(1, 2)),
        "average pool": lambda x: net.average_pool(x, 2),
        "combine": lambda x: pick(op.add, op.subtract, op.multiply)(x, conv(x, x.shape[1], 1)),
        "gate": lambda x: op.multiply(x, op.sigmoid(conv(op.reduce_mean(x, [2, 3], True), x.shape[1], 1))),
        "concat": lambda x: op.concat([x, conv(x, pick(8, 32), 3)], 1),
    }


def chain(seed):
    """A case, the names of its layers, and whether its activations are quantised."""
    net = Net(seed)
    quantised = bool(seed % 2)
    makers = layers(net, quantised)
    names = net.rng.choice(list(makers), 4).tolist()
    x = net.input(1, int(net.rng.choice([1, 3, 16, 40])), *net.rng.integers(16, 40, 2).tolist())
    for name in names:
        x = makers[name](net.quantise(x, 1 / 16, int(net.rng.integers(110, 140))) if quantised else x)
    return net.case(x), names, quantised


def verdict(case, chip, expected, quantised):
    try:
        run = emulate(case.compile(chip), case.inputs)
    except CompileError:
        return "not compiled"
    except BlobkitError as error:
        return error.cause
    got = run.outputs[0].ravel().astype("f8")
    cosine = got @ expected / np.linalg.norm(got) / np.linalg.norm(expected)
    return "match" if cosine >= MIN_COSINE[quantised] else " ".join([f"cosine {cosine:.4f}", *run.warnings])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("seeds", type=int, nargs=2)
    first, last = parser.parse_args().seeds
    counts = Counter()
    for seed in range(first, last + 1):
        case, names, quantised = chain(seed)
        expected = case.expected()[0].ravel().astype("f8")
        for chip in CHIPS:
            found = verdict(case, chip, expected, quantised)
            is_fine = found in ("match", "not compiled")
            counts[found if is_fine else "other"] += 1
            if not is_fine:
                print(f"{seed} on {chip} ({', '.join(names)}): {found}", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main()
