"""Small examples a second, for each graph compiler and reference.

    python benchmarks/probe_rate.py [--examples N]

The seed is new each time, so few shapes are in the cache. Start-up and the one C compile are left out.
CPU time counts this process and Intel's compiler; on an idle machine it is close to the wall clock.
"""

import argparse
import time

import psutil

from blobkit import probes, samples
from blobkit.intel import offline
from blobkit.samples.reference import gelu

SMALL = 4096


def cpu_seconds():
    me = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in (me, *me.children(recursive=True)))


def measure(compiler, against, examples):
    subject = probes.Subject(samples.GELU, against, compiler=compiler, backend="emulator", max_elements=SMALL)
    probes.run_campaign(subject, examples=3, database=False, fresh=True)
    wall = time.perf_counter()
    cpu = cpu_seconds()
    report = probes.run_campaign(subject, examples=examples, database=False, fresh=True)
    wall = time.perf_counter() - wall
    cpu = cpu_seconds() - cpu
    assert report.passed, report.to_markdown()
    done = report.counts["passed"]
    shapes = len({case.shapes for case in report.cases})
    rates = f"{done / cpu:6.1f} a CPU second, {done / wall:6.1f} a second"
    print(f"{compiler:8} {subject.reference_name:15} {rates} ({done} examples, {shapes} shapes)", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--examples", type=int, default=200, help="for builtin; Intel's compiler gets a quarter"
    )
    examples = parser.parse_args().examples
    measure("builtin", gelu, examples)
    measure("builtin", None, examples)
    if offline.is_available():
        measure("offline", gelu, examples // 4)
    else:
        print("offline  is not installed: run `blobkit setup`")


if __name__ == "__main__":
    main()
