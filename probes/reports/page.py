"""A report as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

import html
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from blobkit._base.text import printable
from blobkit.probes.reports import summary
from blobkit.probes.reports.plots import error_plot
from blobkit.probes.reports.record import RunRecord
from blobkit.probes.results import Result
from blobkit.probes.tables import Table

MOST_ROWS = 200
_SHAPES_IN_A_TIP = 6
_LANES = 8
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_MARKS = {"failing": "\N{MULTIPLICATION SIGN}", "deviates": "~", "skipped": "-"}


def _text(value: object) -> str:
    return html.escape(printable(str(value), keep="\n"))


def _note(text: str) -> str:
    return f'<p class="note">{_text(text)}</p>'


def _page(passed: bool, title: str, parts: Iterable[str]) -> str:
    word, kind = ("PASS", "passed") if passed else ("FAIL", "failing")
    style = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
    head = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>{word}: {_text(title)}</title><style>{style}</style></head><body>"
    )
    heading = f'<h1><span class="badge {kind}">{word}</span> {_text(title)}</h1>'
    return "\n".join([head, heading, *parts, "</body></html>\n"])


def _table(table: Table) -> str:
    head = "".join(f"<th>{_text(heading)}</th>" for heading in table.headings)
    body = "".join(
        "<tr>" + "".join(f"<td>{_text(cell)}</td>" for cell in row) + "</tr>" for row in table.rows
    )
    note = _note(table.note) if table.note else ""
    return f'<h2>{_text(table.title)}</h2><div class="wide"><table><tr>{head}</tr>{body}</table></div>{note}'


def render(report: RunRecord) -> str:
    parts = [f"<p>{_text(line)}</p>" for line in summary.overview(report)]
    for one in report.counterexamples:
        lines = _text("\n".join([*one.inputs, one.result.detail]))
        parts.append(f"<h2>{_text(summary.caption(report, one.result))}</h2><pre>{lines}</pre>")
    parts += [*_check_map(report), *_plots(report), *_shape_maps(report)]
    tables = (*summary.findings(report, MOST_ROWS), *summary.operators(report), *summary.settings(report))
    parts += map(_table, tables)
    return _page(report.passed, summary.title(report), parts)


def render_tables(passed: bool, title: str, tally: str, tables: Iterable[Table]) -> str:
    return _page(passed, title, [f"<p>{_text(tally)}</p>", *map(_table, tables)])


def _plots(report: RunRecord) -> Iterator[str]:
    series = {name: points for name, points in report.errors.items() if points}
    if not series:
        return
    yield "<h2>Error against input</h2>"
    yield _note("Each mark is the largest error in a range of inputs. A cross is outside the tolerance.")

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
    yield f"<details><summary>{len(inexact):,} checks that pass and are not exact</summary>"
    yield f"{figures(inexact, (False,))}</details>"


def _class_of(results: Sequence[Result]) -> str:
    statuses = {"failing" if result.is_failure else result.status for result in results}
    kinds = ("failing", "deviates", "passed", "recorded", "refused", "skipped")
    return next(kind for kind in kinds if kind in statuses)


def _check_map(report: RunRecord) -> Iterator[str]:
    if report.kind != "suite":
        return
    kinds = dict.fromkeys(_class_of([case]) for case in report.cases)
    key = "".join(f'<span class="{kind}">{_MARKS.get(kind, "")} {kind}</span> ' for kind in kinds)
    yield f'<h2>Every check</h2><p class="key">{key}</p>'
    groups: dict[str, list[str]] = {}
    for case in report.cases:
        kind = _class_of([case])
        tip = _text(f"{case.id}: {case.status} {case.detail}")
        square = f'<i class="{kind}" title="{tip}">{_MARKS.get(kind, "")}</i>'
        groups.setdefault(case.id.partition("/")[0], []).append(square)
    for group, squares in groups.items():
        yield f'<h3>{_text(group)}</h3><div class="squares">{"".join(squares)}</div>'


def _shape_of(result: Result) -> tuple[int, ...]:
    """What its inputs broadcast to."""
    rank = max(map(len, result.shapes))
    padded = ((1,) * (rank - len(shape)) + shape for shape in result.shapes)
    return tuple(map(max, zip(*padded, strict=True))) or (1,)


def _shape_maps(report: RunRecord) -> Iterator[str]:
    cases = [(case, _shape_of(case)) for case in report.cases if case.shapes]
    if not cases:
        return
    yield "<h2>Pass map by shape</h2>"
    legend = f"A cell counts its cases, and {_MARKS['failing']}2/5 means that two of five failed."
    yield _note(f"Each column is headed by its largest number of elements. {legend}")
    yield _shape_map(cases, "Rank", len)
    yield _shape_map(cases, f"Last axis mod {_LANES}", lambda shape: shape[-1] % _LANES)


def _shape_map(
    cases: Sequence[tuple[Result, tuple[int, ...]]], name: str, row_of: Callable[[tuple[int, ...]], int]
) -> str:
    cells: dict[tuple[int, int], list[Result]] = {}
    for case, shape in cases:
        power_of_two = (math.prod(shape) - 1).bit_length()  # the least that holds its elements
        cells.setdefault((row_of(shape), power_of_two), []).append(case)
    columns = sorted({bits for _, bits in cells})
    sizes = map(_size_label, columns)
    rows = [f"<tr><th></th>{''.join(f'<th>{size}</th>' for size in sizes)}</tr>"]
    for row in sorted({row for row, _ in cells}):
        rows.append(
            f"<tr><th>{row}</th>{''.join(_cell(cells.get((row, bits), ())) for bits in columns)}</tr>"
        )
    return f'<h3>{name}</h3><div class="wide"><table class="map">{"".join(rows)}</table></div>'


def _size_label(power_of_two: int) -> str:
    if power_of_two >= 30:
        return f"2^{power_of_two}"
    thousands, rest = divmod(power_of_two, 10)
    return f"{2**rest}{('', 'K', 'M')[thousands]}"


def _cell(results: Sequence[Result]) -> str:
    if not results:
        return "<td></td>"
    failures = [result for result in results if result.is_failure]
    shown = list(dict.fromkeys(f"{summary.shapes(one)} {one.status}" for one in failures or results))
    count = f"{_MARKS['failing']}{len(failures)}/{len(results)}" if failures else len(results)
    tip = _text("\n".join(shown[:_SHAPES_IN_A_TIP]))
    return f'<td class="{_class_of(results)}" title="{tip}">{count}</td>'
