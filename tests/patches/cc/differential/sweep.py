"""Compare random C programs on the emulated SHAVE with their host builds.

python -m tests.patches.cc.differential.sweep 0 2000              seeds 0 to 1999, at each optimisation level
python -m tests.patches.cc.differential.sweep 0 2000 --loops      small programs, of loops that vectorise
python -m tests.patches.cc.differential.sweep 17 --shrink FOLDER  cut each failure down, and save it there
python -m tests.patches.cc.differential.sweep 17 --print          show a program
python -m tests.patches.cc.differential.sweep 0 2000 --journal F  note each result in F, and resume from it
"""

import argparse
import gc
import re
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

from blobkit._base.cache import source_digest
from blobkit.formats.chips import CORES, DEFAULT_CHIP
from blobkit.patches.cc import OPTIMIZATION_LEVELS
from blobkit.patches.cc.compiler import SOURCE_FOLDERS
from tests.patches.cc.differential import loops, programs
from tests.patches.cc.differential.compare import assert_matches_host


def failure(source, trials, level, **settings):
    """What went wrong, if anything. A crash in the compiler or the emulator is a finding too."""
    try:
        assert_matches_host(source, trials, level, **settings)
    except Exception as error:  # noqa: BLE001
        return f"{type(error).__name__}: {error}"
    return None


def statements(lines):
    """The range of lines of each statement in a function, blocks before what is inside them."""
    depths = [len(line) - len(line.lstrip()) for line in lines]
    for start, line in enumerate(lines):
        if depths[start] and not line.lstrip().startswith(("}", "return", "case", "default")):
            closings = (
                at
                for at in range(start + 1, len(lines))
                if depths[at] == depths[start] and "} else" not in lines[at]
            )
            yield range(start, (next(closings) if line.endswith("{") else start) + 1)


def shrink(text, still_fails):
    """Delete statements, last first, in runs that halve in length, while `still_fails(text)` holds."""
    lines, run = text.splitlines(), 16
    while run:
        limit = len(lines)
        while batch := [span for span in statements(lines) if span.start < limit][-run:]:
            doomed, limit = {at for span in batch for at in span}, batch[0].start
            kept = [line for at, line in enumerate(lines) if at not in doomed]
            if still_fails("\n".join(kept)):
                lines = kept
        run //= 4
    return "\n".join(lines) + "\n"


def shrunk_failure(source, trials, level, message, **settings):
    def kind(text):
        return "mismatch" if "differs at" in text else re.sub(r"0x\w+|[\d,]+", "", text.splitlines()[0])

    def still_fails(text):
        found = failure(replace(source, text=text), trials, level, **settings)
        return found is not None and kind(found) == kind(message)

    return shrink(source.text, still_fails)


class Journal:
    """A line for each program tried: its seed, the settings, the verdict and a digest of the compiler."""

    def __init__(self, path, settings):
        self._path = path
        self._settings = settings
        lines = path.read_text().splitlines() if path and path.exists() else []
        rows = (line.split("\t") for line in lines)
        self.matched = {int(row[0]) for row in rows if row[1:3] == [settings, "matches"]}

    def note(self, seed, matches):
        if self._path:
            verdict = "matches" if matches else "fails"
            with self._path.open("a") as stream:
                print(
                    seed, self._settings, verdict, source_digest(*SOURCE_FOLDERS)[:12], sep="\t", file=stream
                )


def describe(options):
    flags = [name for name in ("loops", "fast_math") if getattr(options, name)]
    return " ".join([*(f"-O{level}" for level in options.levels), *options.chip, *flags])


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("first", type=int)
    parser.add_argument("stop", type=int, nargs="?", help="one past the last seed")
    parser.add_argument("--levels", nargs="+", choices=OPTIMIZATION_LEVELS, default=OPTIMIZATION_LEVELS)
    parser.add_argument("--chip", nargs="+", choices=list(CORES), default=[DEFAULT_CHIP])
    parser.add_argument("--loops", action="store_true", help="take the programs of loops.py")
    parser.add_argument("--fast-math", action="store_true", help="on programs whose floats are whole numbers")
    parser.add_argument("--shrink", type=Path, metavar="FOLDER")
    parser.add_argument("--journal", type=Path, metavar="FILE")
    parser.add_argument("--print", action="store_true")
    options = parser.parse_args(argv)
    seeds = range(options.first, options.first + 1 if options.stop is None else options.stop)
    family = loops if options.loops else programs
    if options.print:
        print(*(family.random_program(seed, options.fast_math).text for seed in seeds), sep="\n")
        return 0

    failed = set()
    journal = Journal(options.journal, describe(options))
    for seed in seeds:
        if seed in journal.matched:
            continue
        source = family.random_program(seed, options.fast_math)
        trials = family.random_trials(seed, options.fast_math)
        for level, chip in product(options.levels, options.chip):
            settings = {"chip": chip, "fast_math": options.fast_math}
            if message := failure(source, trials, level, **settings):
                print(f"seed {seed} at -O{level} on NPU{chip}: {message}", flush=True)
                if options.shrink and seed not in failed:
                    options.shrink.mkdir(parents=True, exist_ok=True)
                    text = shrunk_failure(source, trials, level, message, **settings)
                    (options.shrink / f"seed_{seed}_O{level}.c").write_text(text)
                failed.add(seed)
        journal.note(seed, seed not in failed)
        gc.collect(0)
        if (seed + 1 - seeds.start) % 25 == 0:
            gc.collect()
            print(f"up to seed {seed}: {len(failed)} failed", file=sys.stderr, flush=True)
    print(f"{len(seeds) - len(failed):,} of {len(seeds):,} programs match at -O{', -O'.join(options.levels)}")
    return int(bool(failed))


if __name__ == "__main__":
    gc.disable()  # collecting in the midst of a program would take half of the time
    sys.exit(main())
