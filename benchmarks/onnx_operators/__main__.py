"""ONNX's operator tests on each chip, stock and with --generate-missing. It prints the manual's tables.

A seed draws one test of each operator. Results are kept in the folder, so a run resumes and seeds share
their tests; after changing blobkit, use another folder or --again. It exits with 1 if a repaired test
differs without a warning, or crashes, or if a seed has less than 90 % right.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from benchmarks.onnx_operators.report import by_operator, summary
from benchmarks.onnx_operators.running import Result, Results, run_test
from benchmarks.onnx_operators.suite import collect, draw, operators_of

CHIPS = ("3720", "4000", "5010")
TARGET = 0.9


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.onnx_operators", description=__doc__)
    parser.add_argument("folder", type=Path, help="where the results are kept")
    parser.add_argument("--chip", nargs="+", choices=CHIPS, default=CHIPS)
    parser.add_argument(
        "--seed", nargs="+", type=int, help="run only these seeds' tests (default: every test)"
    )
    parser.add_argument("--again", action="store_true", help="run again the tests that were not repaired")
    parser.add_argument("--no-run", action="store_true", help="only report what the folder holds")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    suite = collect()
    kept = Results(arguments.folder)
    everything = [test for tests in operators_of(suite).values() for test in tests]
    drawn = {test.name: test for seed in arguments.seed or () for test in draw(suite, seed)}
    for chip in () if arguments.no_run else arguments.chip:
        for test in drawn.values() or everything:
            result = kept.get(test, chip)
            if result is None or (arguments.again and not result.repaired.is_right):
                result = run_test(test, chip)
                kept.put(test, chip, result)
                print(f"{chip} {test.name}: {result.stock.status}, {result.repaired.status}", file=sys.stderr)

    results: dict[str, dict[str, Result]] = {
        chip: {test.name: result for test in everything if (result := kept.get(test, chip))}
        for chip in arguments.chip
    }
    print(summary(suite, results), by_operator(suite, results), sep="\n\n")
    findings = []
    for chip, ran in results.items():
        outcomes = {name: result.repaired for name, result in ran.items()}
        findings += [f"{chip} {name} differs silently" for name, one in outcomes.items() if one.is_silent]
        findings += [
            f"{chip} {name}: {one.detail}" for name, one in outcomes.items() if one.status == "crashes"
        ]
        for seed in arguments.seed or range(100):
            tests = draw(suite, seed)
            wrong = sum(not outcomes[test.name].is_right for test in tests if test.name in outcomes)
            if wrong > (1 - TARGET) * len(tests):
                findings.append(f"{chip} has {wrong} of {len(tests)} wrong at seed {seed}")
    for finding in findings:
        print(finding, file=sys.stderr)
    return int(bool(findings))


sys.exit(main())
