"""Graphs a second a core in `blobkit probe --models`, for each chip.

    python benchmarks/model_probe_rate.py [MODEL.onnx] [--shape 1,32] [--examples N] [--chip CHIP ...]

The seed is new each time, so no blob is in the cache. CPU time counts this process and Intel's compiler from
the first graph on, and Wine's server where it is this process's child.
"""

import argparse
import os
import time
from contextlib import suppress

import psutil

from blobkit import probes


def cpu_seconds():
    """With the compilers that have crashed meanwhile."""
    ended = os.times()
    total = time.process_time() + ended.children_user + ended.children_system
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:2])
    return total


def measure(chip, examples, model, shapes):
    marks = {}

    def progress(what, done, total):
        if what == "Graphs" and done in (1, total):
            marks[done] = cpu_seconds()

    settings = {"examples": examples + 1, "chip": chip, "backend": "emulator", "fresh": True}
    report = probes.run_model_campaign(model, shapes=shapes, progress=progress, **settings)
    running = marks[examples + 1] - marks[1]
    whole = cpu_seconds() - marks[1]
    rates = f"{examples / running:.1f} graphs a CPU second, and {examples / whole:.1f} with shrinking"
    print(f"NPU{chip}: {rates} ({len(report.counterexamples)} findings; {report.counts})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?")
    parser.add_argument("--shape", help="of every input of the model")
    parser.add_argument("--examples", type=int, default=200)
    parser.add_argument("--chip", nargs="+", default=["3720", "4000", "5010"])
    given = parser.parse_args()
    shapes = given.shape and {"*": tuple(map(int, given.shape.split(",")))}
    for chip in given.chip:
        measure(chip, given.examples, given.model, shapes)


if __name__ == "__main__":
    main()
