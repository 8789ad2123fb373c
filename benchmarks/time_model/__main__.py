"""The time model beside whole jobs that others timed on real NPUs. Blobs already in the folder are kept."""

import argparse
import statistics
from pathlib import Path

import blobkit as npu
from benchmarks.time_model.jobs import JOBS

TARGET = 1.5


def ratio_of(job, folder):
    path = folder / job.file
    if not path.exists():
        job.build(job.chip).save(path)
    blob = npu.open(path)
    has_kernels = bool(blob.inspect()["groups"])
    estimated = blob.estimate(run=has_kernels).total_us / 1e3
    ratio = estimated / job.published_ms
    cells = job.chip, job.name, f"{job.published_ms:g}", f"{estimated:.3g}", f"{ratio:.2f}"
    print(f"| {' | '.join(cells)} | {'fitted' if job.fitted else ''} |", flush=True)
    return ratio


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.time_model", description=__doc__)
    parser.add_argument("folder", type=Path, help="for the blobs: about 700 MB")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    print("| Chip | Job | Published ms | Estimate | Ratio | |\n|---|---|---|---|---|---|")
    ratios = {job: ratio_of(job, folder) for job in sorted(JOBS, key=lambda job: job.chip)}
    factors = [max(ratio, 1 / ratio) for job, ratio in ratios.items() if not job.fitted]
    print(
        f"\nOf {len(factors)} jobs outside the fit, {sum(factor <= TARGET for factor in factors)} are within "
        f"a factor of {TARGET}. "
        f"The median factor is {statistics.median(factors):.2f}, the worst {max(factors):.2f}."
    )


if __name__ == "__main__":
    main()
