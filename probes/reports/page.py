"""A report as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

import html
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from blobkit._base.text import printable
from blobkit.probes.reports import summary
from blobkit.probes.reports.plots import error_plot
from blobkit.probes.results import Result
from blobkit.probes.tables import Table

if TYPE_CHECKING:
    from blobkit.probes.reports.comparison import ReportComparison
    from blobkit.probes.reports.report import Report

_MOST_ROWS, _SHAPES_IN_A_TIP, _LANES = 200, 6, 8
_STYLE = """
:root { color-scheme: light dark; --ink: #1c2128; --soft: #59636e; --line: #d8dee4; --paper: #fff;
  --dot: #2a6fc9; --good: #d3efda; --bad: #c62828; --odd: #fbe7a8; --none: #eceff2 }
@media (prefers-color-scheme: dark) { :root { --ink: #e6edf3; --soft: #9ba7b4; --line: #343b44; --paper: #14181d;
  --dot: #6cabf5; --good: #1d4a2c; --bad: #e5484d; --odd: #5c4a12; --none: #262c34 } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; overflow-wrap: anywhere } h2 { font-size: 1.15rem; margin: 2rem 0 .4rem }
h3 { font-size: .95rem; margin: 1rem 0 .3rem } p, ul { margin: .3rem 0 } .note { color: var(--soft) }
.badge { padding: .1em .5em; border-radius: .3em; margin-right: .3em }
.wide { overflow-x: auto } table { border-collapse: collapse }
th, td { text-align: left; vertical-align: top; padding: .25rem .9rem .25rem 0; border-bottom: 1px solid var(--line) }
pre { white-space: pre-wrap; overflow-wrap: anywhere; border-left: 3px solid var(--bad); padding: .3rem .8rem; margin: 0 }
.map th, .map td { border: 2px solid var(--paper); padding: .15rem .3rem; font-size: .8rem; text-align: center;
  min-width: 1.9rem; white-space: nowrap } .map th { color: var(--soft); font-weight: 400 }
.passed { background: var(--good) } .failing { background: var(--bad); color: #fff; font-weight: 600 }
.deviates { background: var(--odd) } .skipped, .recorded { background: var(--none) }
.squares { display: flex; flex-wrap: wrap; gap: 2px }
.squares i { width: 16px; height: 16px; font: 12px/16px system-ui, sans-serif; text-align: center }
.key span { padding: 0 .4em; margin-right: .3em; white-space: nowrap }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)); gap: .5rem 1.5rem }
figure { margin: 0 } figcaption { font-weight: 600; font-size: .9rem } summary { cursor: pointer; margin: .5rem 0 }
svg { width: 100%; height: auto } svg text { font-size: 11px; fill: var(--soft) } circle { fill: var(--dot) }
.grid { stroke: var(--line) } path.bad { stroke: var(--bad); stroke-width: 2 }
"""
_MARKS = {"failing": "\N{MULTIPLICATION SIGN}", "deviates": "~", "skipped": "-"}


def _text(value: object) -> str:
    return html.escape(printable(str(value), keep="\n"))


def _page(passed: bool, title: str, parts: Iterable[str]) -> str:
    word, kind = ("PASS", "passed") if passed else ("FAIL", "failing")
    head = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>{word}: {_text(title)}</title><style>{_STYLE}</style></head><body>"
    )
    heading = f'<h1><span class="badge {kind}">{word}</span> {_text(title)}</h1>'
    return "\n".join([head, heading, *parts, "</body></html>\n"])


def _table(table: Table) -> str:
    head = "".join(f"<th>{_text(heading)}</th>" for heading in table.headings)
    body = "".join(
        "<tr>" + "".join(f"<td>{_text(cell)}</td>" for cell in row) + "</tr>" for row in table.rows
    )
    note = f'<p class="note">{_text(table.note)}</p>' * bool(table.note)
    return f'<h2>{_text(table.title)}</h2><div class="wide"><table><tr>{head}</tr>{body}</table></div>{note}'


def render(report: Report) -> str:
    parts = [f"<p>{_text(line)}</p>" for line in summary.overview(report)]
    for one in report.counterexamples:
        lines = _text("\n".join([*one.inputs, one.result.detail]))
        parts.append(
            f"<h2>Counterexample, blamed on {_text(summary.blame(one.result))}</h2><pre>{lines}</pre>"
        )
    parts += [*_check_map(report), *_plots(report), *_shape_maps(report)]
    parts += map(_table, (*summary.findings(report, _MOST_ROWS), *summary.settings(report)))
    return _page(report.passed, summary.title(report), parts)


def render_comparison(comparison: ReportComparison) -> str:
    parts = [f"<p>{_text(comparison.tally)}</p>", *map(_table, comparison.tables(_MOST_ROWS))]
    return _page(comparison.passed, "Two reports compared", parts)


def _plots(report: Report) -> Iterator[str]:
    series = {name: points for name, points in report.errors.items() if points}
    if not series:
        return
    yield "<h2>Error against input</h2>"
    yield '<p class="note">Each mark is the worst element in a range of inputs. A cross is outside the tolerance.</p>'

    def figures(names: Iterable[str], units: Sequence[bool]) -> str:
        each = (
            f"<figure><figcaption>{_text(n)}</figcaption>{error_plot(series[n], u)}</figure>"
            for n in names
            for u in units
        )
        return f'<div class="plots">{"".join(each)}</div>'

    if report.kind != "suite":
        yield figures(series, (False, True))
        return
    wrong = [name for name, points in series.items() if any(point.failed for point in points)]
    inexact = [
        name for name, points in series.items() if name not in wrong and any(p.abs_error for p in points)
    ]
    yield figures(wrong, (False,))
    yield f"<details><summary>{len(inexact):,} checks that pass and are not exact</summary>{figures(inexact, (False,))}</details>"


def _class_of(results: Sequence[Result]) -> str:
    statuses = {"failing" if result.is_failure else result.status for result in results}
    return next(kind for kind in ("failing", "deviates", "passed", "recorded", "skipped") if kind in statuses)


def _check_map(report: Report) -> Iterator[str]:
    if report.kind != "suite":
        return
    kinds = dict.fromkeys(_class_of([case]) for case in report.cases)
    key = "".join(f'<span class="{kind}">{_MARKS.get(kind, "")} {kind}</span> ' for kind in kinds)
    yield f'<h2>Every check</h2><p class="key">{key}</p>'
    groups: dict[str, list[str]] = {}
    for case in report.cases:
        kind = _class_of([case])
        square = f'<i class="{kind}" title="{_text(f"{case.id}: {case.status} {case.detail}")}">{_MARKS.get(kind, "")}</i>'
        groups.setdefault(case.id.partition("/")[0], []).append(square)
    for group, squares in groups.items():
        yield f'<h3>{_text(group)}</h3><div class="squares">{"".join(squares)}</div>'


def _shape_of(result: Result) -> tuple[int, ...]:
    """What its inputs broadcast to."""
    rank = max(map(len, result.shapes))
    padded = ((1,) * (rank - len(shape)) + shape for shape in result.shapes)
    return tuple(map(max, zip(*padded, strict=True))) or (1,)


def _shape_maps(report: Report) -> Iterator[str]:
    cases = [(case, _shape_of(case)) for case in report.cases if case.shapes]
    if not cases:
        return
    yield "<h2>Pass map by shape</h2>"
    yield f'<p class="note">Columns are the number of elements, up to. A cell counts its cases; {_MARKS["failing"]}2/5 means that two of five failed.</p>'
    yield _shape_map(cases, "Rank", len)
    yield _shape_map(cases, f"Last axis mod {_LANES}", lambda shape: shape[-1] % _LANES)


def _shape_map(
    cases: Sequence[tuple[Result, tuple[int, ...]]], name: str, row_of: Callable[[tuple[int, ...]], int]
) -> str:
    cells: dict[tuple[int, int], list[Result]] = {}
    for case, shape in cases:
        cells.setdefault((row_of(shape), (math.prod(shape) - 1).bit_length()), []).append(case)
    columns = sorted({bits for _, bits in cells})
    sizes = (
        f"{1 << bits % 10}{('', 'K', 'M')[bits // 10]}" if bits < 30 else f"2^{bits}" for bits in columns
    )
    rows = [f"<tr><th></th>{''.join(f'<th>{size}</th>' for size in sizes)}</tr>"]
    for row in sorted({row for row, _ in cells}):
        rows.append(
            f"<tr><th>{row}</th>{''.join(_cell(cells.get((row, bits), ())) for bits in columns)}</tr>"
        )
    return f'<h3>{name}</h3><div class="wide"><table class="map">{"".join(rows)}</table></div>'


def _cell(results: Sequence[Result]) -> str:
    if not results:
        return "<td></td>"
    failures = [result for result in results if result.is_failure]
    shown = list(dict.fromkeys(f"{summary.shapes(one)} {one.status}" for one in failures or results))
    count = f"{_MARKS['failing']}{len(failures)}/{len(results)}" if failures else len(results)
    tip = _text("\n".join(shown[:_SHAPES_IN_A_TIP]))
    return f'<td class="{_class_of(results)}" title="{tip}">{count}</td>'
