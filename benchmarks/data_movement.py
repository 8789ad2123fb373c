"""What row kernels cost in DMA and in blob size, beside Intel's own RMSNorm. Needs `blobkit setup`."""

import numpy as np

import blobkit as npu
from blobkit.formats.tasks.schedule import DmaTask

ROWS = 256
WIDTH = 5120
CHIPS = ("3720", "4000", "5010")
EMPTY = b"#include <blobkit/kernel.h>\nBLOBKIT_KERNEL(args) {}\n"  # the code has no bearing on what is moved


def rows(name: str = "x", dtype: str = "f16") -> npu.Tensor:
    return npu.input(name, shape=(1, ROWS, WIDTH), dtype=dtype)


def weight(dtype: type = np.float16, seed: int = 0) -> npu.Tensor:
    return npu.constant(np.random.default_rng(seed).uniform(1, 99, WIDTH).astype(dtype))


def custom(*inputs: npu.Tensor, scratch: int = 0, index: bool = False) -> npu.Graph:
    y = npu.custom(*inputs, source=EMPTY, scope="row", scratch=scratch, index=index)
    return npu.Graph([one for one in inputs if one.producer.value is None], [y])


def stock() -> npu.Graph:
    x = rows()
    root = npu.Sqrt(npu.ReduceMean(npu.Power(x, 2.0), [-1], keep_dims=True) + 1e-5)
    return npu.Graph([x], [x * (npu.constant(np.ones((1, 1, 1), np.float16)) / root) * weight()])


def measure(graph: npu.Graph, chip: str) -> str:
    blob = npu.compile(graph, compiler="offline", chip=chip).blob
    tasks = blob._parsed.schedule.tasks
    moved = sum(task.source.size for task in tasks if isinstance(task, DmaTask) and task.kind == "data")
    least = sum(port.nbytes for port in (*blob.inputs, *blob.outputs))
    return f"{moved / least:.2f}, {len(blob.to_bytes()) // 1000:,} KB"


def main() -> None:
    graphs = {
        "Intel's RMSNorm": stock(),
        "One shared row": custom(rows(), weight()),
        "Two shared rows, FP32": custom(rows(dtype="f32"), weight(np.float32), weight(np.float32, 1)),
        "One shared row and 32 KB of scratch": custom(rows(), weight(), scratch=32 << 10),
        "One shared row and an index": custom(rows(), weight(), index=True),
        "One shared row and two whole inputs": custom(rows(), rows("residual"), weight()),
        "One shared row and an index, FP32": custom(rows(dtype="f32"), weight(np.float32), index=True),
        "One shared row, i32": custom(rows(dtype="i32"), weight(np.int32)),
    }
    print(f"| [{ROWS}, {WIDTH}] | {' | '.join(f'NPU{chip}' for chip in CHIPS)} |\n|---|---|---|---|")
    for name, graph in graphs.items():
        print(f"| {name} | {' | '.join(measure(graph, chip) for chip in CHIPS)} |", flush=True)


if __name__ == "__main__":
    main()
