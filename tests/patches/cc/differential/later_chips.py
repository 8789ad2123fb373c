"""Compare C kernels on a later chip's emulated SHAVE with their host builds.

python -m tests.patches.cc.differential.later_chips 4000 --seeds 100    the kernels, then 100 programs
"""

import argparse
import sys

from tests.formats.shave.survey import LATER_CHIPS
from tests.patches.cc.differential import compare
from tests.patches.cc.differential.programs import random_program, random_trials
from tests.patches.cc.differential.test_kernels import KERNELS, load


def assert_matches_host(chip, name, level):
    """`name` is a kernel of the suite, or the seed of a random program."""
    source, trials, tolerance = (
        load(name) if name in KERNELS else (random_program(name), random_trials(name), 0)
    )
    compare.assert_matches_host(source, trials, level, tolerance, chip=chip)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("chip", choices=LATER_CHIPS)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--levels", default="".join(compare.LEVELS))
    options = parser.parse_args()
    runs = [(name, level) for name in (*KERNELS, *range(options.seeds)) for level in options.levels]
    failures = 0
    for name, level in runs:
        try:
            assert_matches_host(options.chip, name, level)
        except Exception as error:  # noqa: BLE001 (a crash is a finding too)
            failures += 1
            print(f"{name} at -O{level}: {type(error).__name__}: {error}", flush=True)
    print(f"{len(runs) - failures} of {len(runs)} match")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
