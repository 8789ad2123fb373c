"""A `torch.library` operator in a small module, through ONNX, to a checked file for ONNX Runtime on the NPU.

    python examples/pytorch_operator.py FOLDER [CHIP]

Needs `blobkit setup`, the `models` extra, and `pip install torch onnxscript` (tested with torch 2.13).
"""

import sys
from pathlib import Path

import torch

import blobkit as npu

if len(sys.argv) not in (2, 3):
    raise SystemExit(__doc__)
folder = Path(sys.argv[1])
chip = sys.argv[2] if len(sys.argv) == 3 else None
kernel = Path(__file__).parent / "own_operator" / "snake.c"


@torch.library.custom_op("example::snake", mutates_args=())
def snake(x: torch.Tensor, alpha: float) -> torch.Tensor:
    return x + torch.sin(alpha * x) ** 2 / alpha


@snake.register_fake
def _(x, alpha):
    return torch.empty_like(x)


def snake_in_onnx(x, alpha: float):
    """One node of our own domain. Its shape and type go into the file, and `alpha` is an attribute."""
    return torch.onnx.ops.symbolic(
        "com.example::Snake", (x,), {"alpha": alpha}, dtype=x.dtype, shape=x.shape, version=1
    )


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.expand = torch.nn.Linear(64, 128)
        self.reduce = torch.nn.Linear(128, 64)

    def forward(self, x):
        return self.reduce(snake(self.expand(x), 1.5))


torch.manual_seed(0)
block = Block().eval()
x = torch.randn(16, 64)
folder.mkdir(parents=True, exist_ok=True)
model = folder / "block.onnx"
exported = torch.export.export(block, (x,)).run_decompositions(
    {torch.ops.example.snake.default: snake_in_onnx}
)
torch.onnx.export(exported, f=model, input_names=["x"], output_names=["y"], dynamo=True, verbose=False)

deployable = folder / "block.npu.onnx"
npu.compile_model(model, {"type:Snake": kernel}, chip=chip).save(deployable)


def in_pytorch(values):
    with torch.no_grad():
        return block(torch.from_numpy(values)).numpy()


result = npu.open(deployable).check(in_pytorch, {"x": x.numpy()})
error = result.outputs["y"].max_abs_error
print(f"{deployable}: max error {error:.1e} against PyTorch (ran on: {result.backend})")
raise SystemExit(int(not result.passed))
