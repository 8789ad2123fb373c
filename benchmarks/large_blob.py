"""Reading and patching a large blob, beside pyelftools and a file copy.

    python -m benchmarks.large_blob minilm.onnx [--chip 3720]    # compiles it first: needs `blobkit setup`
    python -m benchmarks.large_blob minilm.blob

Times are CPU seconds, the best of several runs; for whole processes, the median on the clock. "First" means
that blobkit's cache has not seen the blob.
"""

import argparse
import io
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection

import blobkit
from benchmarks.bytecode import compile_blobkit
from blobkit._base.files import map_file, write_atomic
from blobkit.formats.blob import BlobFile
from blobkit.formats.chips import DEFAULT_CHIP
from blobkit.formats.container.loader import Image
from blobkit.formats.readers.npu3720.memory_map import runtime_symbols
from blobkit.graph import Graph, constant, input, op, serialize_ir
from blobkit.graph.models import read_model
from blobkit.inspection.usage import purpose_of
from blobkit.intel import offline

RUNS = 5
PROCESS_RUNS = 21
MINILM_SHAPES = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), (1, 128))
# Linux passes a parent's peak on to its child, except in VmHWM.
PEAK_OF_INSPECT = """
import pathlib, re, sys, psutil, blobkit
blobkit.open(sys.argv[1]).inspect()
status = pathlib.Path("/proc/self/status")
if status.exists():
    print(1024 * int(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1]))
else:
    print(psutil.Process().memory_info().peak_wset)
"""


def best(action, runs=RUNS):
    times = []
    for _ in range(runs):
        start = time.process_time()
        action()
        times.append(time.process_time() - start)
    return min(times)


def show_process(name, arguments, cache):
    times = []
    for _ in range(PROCESS_RUNS):
        environment = {**os.environ, "BLOBKIT_CACHE_DIR": str(cache())}
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL, env=environment)
        times.append(time.perf_counter() - start)
    show(name, statistics.median(times), f"from {min(times):.3f} to {max(times):.3f}")


def with_pyelftools(raw):
    tables = (s for s in ELFFile(io.BytesIO(raw)).iter_sections() if isinstance(s, RelocationSection))
    return sum(1 for table in tables for _ in table.iter_relocations())


def load(path):
    blob = BlobFile(map_file(path))
    return Image(blob.elf, runtime_symbols(blob.metadata.tiles))


class Bench:
    def __init__(self, folder):
        self.folder = folder

    def new_cache(self):
        os.environ["BLOBKIT_CACHE_DIR"] = tempfile.mkdtemp(dir=self.folder)
        return os.environ["BLOBKIT_CACHE_DIR"]

    def first(self, action):
        def run():
            self.new_cache()
            action()

        return best(run, 3)

    def fresh_output(self):
        return Path(tempfile.mkdtemp(dir=self.folder), "out.blob")

    def writing(self, write):
        times = []
        for _ in range(RUNS):
            output = self.fresh_output()
            times.append(best(lambda output=output: write(output), 1))
            output.unlink()
        return min(times)

    def parsing(self, path):
        raw = path.read_bytes()
        assert with_pyelftools(raw) == BlobFile(raw).relocation_count
        peer = best(lambda: with_pyelftools(raw), 3)
        show(f"pyelftools reads {BlobFile(raw).relocation_count:,} relocations", peer)
        seconds = best(lambda: load(path))
        show(
            "blobkit parses the container and applies them all",
            seconds,
            f"{peer / seconds:.1f} times as fast",
        )
        # pyelftools reads no tasks, and its time follows the relocations, so chips compare by the task.
        seconds = best(lambda: BlobFile(map_file(path)).schedule)
        each = 1e6 * seconds / len(BlobFile(raw).schedule.tasks)
        show(
            "  and also reads every task",
            seconds,
            f"{peer / seconds:.1f} times as fast; {each:.0f} us a task",
        )

    def patching(self, path):
        blob = blobkit.open(path)
        kernel = blob.kernel_elf(0)
        copy = self.writing(lambda output: shutil.copyfile(path, output))
        show("a file copy", copy)
        for name, write in {
            "patch and save, of an open blob": lambda output: blob.patch(kernel, 0).save(output),
            "  with opening it": lambda output: blobkit.open(path).patch(kernel, 0).save(output),
            "  with opening it first": lambda output: (
                self.new_cache(),
                blobkit.open(path).patch(kernel, 0).save(output),
            ),
        }.items():
            seconds = self.writing(write)
            show(name, seconds, f"{seconds / copy:.1f} copies")

    def inspecting(self, path):
        compile_blobkit()
        command = ["-m", "blobkit", "inspect", str(path)]
        kept = self.new_cache()
        show_process("a process that only imports NumPy", ["-c", "import numpy"], lambda: kept)
        show_process("`blobkit inspect`, first", command, self.new_cache)
        show_process("`blobkit inspect`, again", command, lambda: kept)

    def scaling(self, name, path):
        blob = blobkit.open(path)
        kernel = blob.kernel_elf(0)
        inspect = self.first(lambda: blobkit.open(path).inspect())
        patch = self.writing(lambda output: blob.patch(kernel, 0).save(output))
        self.new_cache()
        peak = int(subprocess.check_output([sys.executable, "-c", PEAK_OF_INSPECT, path]))
        output = self.fresh_output()
        tracemalloc.start()
        blobkit.open(path).patch(kernel, 0).save(output)
        allocated = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        output.unlink()
        print(
            f"{name:<18} {path.stat().st_size / 1e6:6.1f} MB {len(blob._parsed.schedule.tasks):7,} tasks: "
            f"first inspect {inspect:.3f} s, peak {peak / 1e6:.0f} MB; "
            f"patch {patch:.3f} s, allocates {allocated / 1e6:.0f} MB"
        )


def show(name, seconds, remark=""):
    print(f"{name:<52} {seconds:7.3f} s  {remark}")


def with_more_weights(path, output, factor=10):
    blob = BlobFile(map_file(path))
    weights = max((s for s in blob.elf.sections if purpose_of(s) == "constants"), key=lambda s: s.size)
    # The old copy stays in the file, so that makes `factor` of them.
    write_atomic(output, *blob.with_contents({weights.index: bytes(weights.data) * (factor - 1)}))
    return output


def compiled(graph, chip, output):
    ir = serialize_ir(graph)
    output.write_bytes(offline.compile_ir(ir.xml, ir.weights, chip=chip))
    return output


def layers(count):
    generator = np.random.default_rng(count)
    y = x = input("x", shape=(64, 128), dtype="f16")
    for _ in range(count):
        y = op("Abs", y @ constant(generator.standard_normal((128, 128)).astype(np.float16)))
    return Graph([x], [y], "layers")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--chip", default=DEFAULT_CHIP)
    options = parser.parse_args()
    warnings.simplefilter("ignore", blobkit.BlobkitWarning)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = options.file
        if path.suffix == ".onnx":
            path = compiled(read_model(path, MINILM_SHAPES), options.chip, folder / "model.blob")
        chip = blobkit.open(path).chip
        deep = {
            n: compiled(layers(n), chip, folder / f"{n}.blob") for n in (40, 400) if offline.is_available()
        }
        print(f"NPU{chip}, {path.stat().st_size:,} bytes")
        bench = Bench(folder)
        bench.new_cache()
        bench.parsing(path)
        bench.patching(path)
        bench.inspecting(path)
        bench.scaling("this blob", path)
        bench.scaling("10 x the weights", with_more_weights(path, folder / "heavy.blob"))
        for count, blob in deep.items():
            bench.scaling(f"{count} layers", blob)


if __name__ == "__main__":
    main()
