"""The manual's tables, from the results of the tests that have run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from benchmarks.onnx_operators.running import Outcome, Result
from benchmarks.onnx_operators.suite import Suite, Test, draw, operators_of

ByChip = Mapping[str, Mapping[str, Result]]  # and by the test's name

_SEEDS = range(1000)


def summary(suite: Suite, results: ByChip) -> str:
    """A seed counts on a chip once all its tests have run there."""
    operators = operators_of(suite)
    draws = [draw(suite, seed) for seed in _SEEDS]
    columns = [dict(_figures(operators, draws, ran)) for ran in results.values()]
    rows = [[title, *(column[title] for column in columns)] for title in columns[0]]
    return _markdown(["", *(f"NPU{chip}" for chip in results)], rows)


def _figures(
    operators: Suite, draws: Sequence[list[Test]], ran: Mapping[str, Result]
) -> Iterator[tuple[str, str]]:
    complete = [[ran[test.name] for test in one] for one in draws if all(test.name in ran for test in one)]
    everything = [test for tests in operators.values() for test in tests]
    repaired = [one.repaired for one in ran.values()]

    def share(count: int) -> str:
        return f"{count} ({100 * count / len(operators):.1f} %)"

    def over_seeds(side: Callable[[Result], Outcome]) -> str:
        counts = [sum(side(result).is_right for result in one) for one in complete]
        return f"{share(min(counts))} to {share(max(counts))}" if counts else "not run"

    yield f"Tests run, of {len(everything):,}", f"{len(ran):,}"
    yield "Right, stock", f"{sum(one.stock.is_right for one in ran.values()):,}"
    yield "Right, repaired", f"{sum(one.is_right for one in repaired):,}"
    yield f"Seeds covered, of 0 to {_SEEDS[-1]}", f"{len(complete):,}"
    yield f"Right in a seed's {len(operators)}, stock", over_seeds(lambda result: result.stock)
    yield f"Right in a seed's {len(operators)}, repaired", over_seeds(lambda result: result.repaired)
    sound = sum(
        all(test.name in ran and ran[test.name].repaired.is_right for test in tests)
        for tests in operators.values()
    )
    yield (
        "The worst that any seed can draw, repaired",
        share(sound) if len(ran) == len(everything) else "not known",
    )
    yield "Differ without a warning, stock", str(sum(one.stock.is_silent for one in ran.values()))
    yield "Differ without a warning, repaired", str(sum(one.is_silent for one in repaired))
    for stage, words in (("compile", "`compile`"), ("run", "only the first run")):
        warned = [one for one in repaired if one.warned_by == stage]
        wrong = sum(not one.is_right for one in warned)
        yield f"Repaired, and {words} warns: wrong; right", f"{wrong}; {len(warned) - wrong}"


def by_operator(suite: Suite, results: ByChip) -> str:
    """Each operator that has a test which is not right everywhere."""
    rows = []
    for operator, tests in operators_of(suite).items():
        by_chip = [[ran[test.name] for test in tests if test.name in ran] for ran in results.values()]
        everywhere = [result for one in by_chip for result in one]
        if not all(one.stock.is_right and one.repaired.is_right for one in everywhere):
            left = sorted({one.repaired.status for one in everywhere} - {"right"})
            rows.append([operator, *map(_counts, by_chip), ", ".join(left)])
    return _markdown(["Operator", *(f"NPU{chip}" for chip in results), "The rest"], rows)


def _counts(results: Sequence[Result]) -> str:
    stock = sum(one.stock.is_right for one in results)
    repaired = sum(one.repaired.is_right for one in results)
    return f"{stock}, {repaired} of {len(results)}"


def _markdown(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    head, *body = ("| " + " | ".join(row) + " |" for row in (headings, *rows))
    return "\n".join([head, "|" + "---|" * len(headings), *body])
