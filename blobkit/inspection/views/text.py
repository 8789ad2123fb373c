"""The reports of `inspect` as lines of text. Whoever prints them escapes control characters."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from blobkit._base.text import printable

Report = dict[str, Any]
_CHUNK_SIZES_SHOWN = 4
_DMA_WITHOUT_DATA = {"signal": "barriers and timers only", "register": "to or from registers"}


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """A blank line, then aligned columns. This does without rich, whose import is a fifth of `inspect`."""
    cells = [list(headings), *([printable(_cell(cell)) for cell in row] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    yield ""
    for row in cells:
        yield "  ".join(
            cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()


def _cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:,}" if isinstance(value, int) else str(value)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def size_text(size: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if size < 1000:
            decimals = 0 if unit == "bytes" else 1
            return f"{size:.{decimals}f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _aside(text: str) -> str:
    return f" ({text})" if text else ""


def _first_few(items: Sequence[str], most: int) -> str:
    return ", ".join(items if len(items) <= most else [*items[:most], "..."])


def headline(report: Report) -> str:
    tiles = f", {_count(report['tiles'], 'tile')}" if report["tiles"] else ""
    return f"model {report['name']!r} for NPU{report['chip']}{tiles}, {report['size']:,} bytes"


def facts(report: Report) -> Iterator[tuple[str, str]]:
    """The lines under the headline, each with its label."""
    if report["wrappers"]:
        part = f" (part {report['part']})" if report["part"] else ""
        yield "Wrapper", " > ".join(wrapper["description"] for wrapper in report["wrappers"]) + part
    versions = (f"{key.replace('_', ' ')} {value}" for key, value in report["versions"].items() if value)
    yield "Versions", ", ".join(versions)
    yield "Needs", "; ".join(_needs(report["requires"]))
    yield "Bytes", ", ".join(f"{purpose} {size_text(size)}" for purpose, size in report["bytes"].items())
    counts = [_count(report["section_count"], "section"), _count(report["relocation_count"], "relocation")]
    if memory := report["memory"]:
        tiles = (
            f"{size_text(t['used'])} of {size_text(t['size'])} on tile {t['tile']}" for t in memory["cmx"]
        )
        yield "CMX", f"{', '.join(tiles)}; DDR scratch {size_text(memory['ddr_scratch'])}"
        counts.append(_count(report["barrier_count"], "barrier"))
    if size := report["descriptor_size"]:
        counts.append(f"descriptors of {size:#x} bytes")
    yield "Holds", ", ".join(counts)
    if intels := report["intel_estimate"]:
        figure = f"{intels['us']:,.1f} us at {intels['mhz']:,} MHz"
        yield "Time", f"Intel's compiler estimates {figure}, without the launch or any custom kernel"
    if report["unread"]:
        yield "Not read", report["unread"]


def _needs(needs: Report) -> Iterator[str]:
    yield f"NPU{needs['chip']}" + _aside(" or ".join(needs["products"]))
    if version := needs["loader_abi"]:
        yield f"a driver that loads ELF {version} or a later {version.partition('.')[0]}.x"
    if version := needs["mapped_inference"]:
        driver = needs["firmware_of_linux_driver"]
        where = ", ".join(
            filter(None, (needs["firmware_file"], driver and f"as in Linux driver {driver} and later"))
        )
        yield (
            f"firmware that runs mapped inference {version} or a later {version.partition('.')[0]}.x"
            + _aside(where)
        )


def tables(report: Report) -> Iterator[tuple[Sequence[str], list[Sequence[object]]]]:
    """The headings and rows of each table. Some have no rows."""
    kinds = ("input", "output")
    yield (
        ("Port", "Name", "Type", "Shape"),
        [(kind, p["name"], p["dtype"], p["shape"]) for kind in kinds for p in report[f"{kind}s"]],
    )
    yield ("Engine", "Tasks", "Where"), [_engine_row(*entry) for entry in (report["tasks"] or {}).items()]
    yield ("DMA", "Tasks", "Moves"), list(map(_route_row, report["dma"]))
    yield (
        ("DPU operation", "Tasks", "Input", "Weights", "Output"),
        [
            (row["operation"], row["tasks"], row["input"], row["weights"], row["output"])
            for row in report["dpu"]
        ],
    )
    headings = ("Group", "Operands", "Invocations", "Elements in each", "Kernel", "Node")
    yield headings, list(map(_group_row, report["groups"]))


def blob_lines(file: str, report: Report, with_sections: bool) -> Iterator[str]:
    yield f"{file}: {headline(report)}"
    yield from (f"{label}: {text}" for label, text in facts(report))
    for headings, rows in tables(report):
        if rows:
            yield from table(headings, rows)
    if not report["groups"] and not report["unread"]:
        yield from ("", "No group runs on SHAVE, so there is nothing to patch.")
    if with_sections or report["unread"]:
        sections = (
            (s["index"], s["name"], s["purpose"], s["offset"] and f"{s['offset']:#x}", s["size"])
            for s in report["sections"]
        )
        yield from table(("Section", "Name", "Holds", "Offset", "Bytes"), sections)


def _engine_row(engine: str, tasks: Report) -> Sequence[object]:
    place = "port" if "by_port" in tasks else "tile"
    where = ", ".join(f"{count:,} on {place} {at}" for at, count in tasks[f"by_{place}"].items())
    others = [f"{count:,} {kind}" for kind, count in tasks.get("by_kind", {}).items() if kind != "kernel"]
    name = "ACT (SHAVE)" if engine == "act" else engine.upper()
    if others:
        where += f" (among them {', '.join(others)})"
    return name, tasks["count"], where


def _route_row(route: Report) -> Sequence[object]:
    if route["destination"] is None:
        return _DMA_WITHOUT_DATA.get(route["kind"], route["kind"]), route["tasks"], None
    feature = f", with {route['feature']}" if route["feature"] else ""
    return f"{route['source']} to {route['destination']}{feature}", route["tasks"], size_text(route["bytes"])


def _group_row(group: Report) -> Sequence[object]:
    kernel = group["kernel"]
    invocations = group["invocations"]
    sizes = Counter(sum(chunk["elements"] for chunk in one["outputs"][:1]) for one in invocations)
    chunks = [f"{size:,} ({count}x)" if count > 1 else f"{size:,}" for size, count in sizes.items()]
    origin = ", ".join(filter(None, (kernel["toolchain"], f"{kernel['size']:,} bytes")))
    return (
        group["index"],
        f"({', '.join(group['input_dtypes'])}) -> {', '.join(group['output_dtypes'])}",
        len(invocations),
        _first_few(chunks, _CHUNK_SIZES_SHOWN),
        f"{kernel['name'] or kernel['sha256'][:8]} ({origin})",
        group["node"],
    )


def parts_lines(file: str, report: Report) -> Iterator[str]:
    yield f"{file}: {' > '.join(w['description'] for w in report['wrappers'])}, {report['size']:,} bytes"
    yield from _outline_table("Part", [(row["part"], row) for row in report["parts"]])
    yield from ("", f"Every command takes one part, as {file}#{report['parts'][0]['part']}.")


def folder_lines(folder: str, report: Report) -> Iterator[str]:
    rows = [("#".join(filter(None, (row["file"], row["part"]))), row) for row in report["blobs"]]
    refused = sum("error" in row for _, row in rows)
    counts = (
        _count(len(rows) - refused, "blob"),
        f"{refused:,} refused",
        _count(report["other_files"], "other file"),
    )
    yield f"{folder}: {', '.join(counts)}"
    if rows:
        yield from _outline_table("File", rows)


def _outline_table(heading: str, rows: Sequence[tuple[str, Report]]) -> Iterator[str]:
    def cells(name: str, row: Report) -> Sequence[object]:
        if "error" in row:
            return name, *[None] * 6, row["error"]
        kinds = ("weightless-export" if w.get("weightless") else w["kind"] for w in row["wrappers"])
        versions = row["versions"]
        ports = (
            _first_few([f"{port['dtype']}{port['shape']}" for port in row[side]], 2)
            for side in ("inputs", "outputs")
        )
        made_by = versions["openvino"] or (versions["compiler"] and f"compiler {versions['compiler']}")
        return (
            name,
            row["chip"],
            row["name"],
            size_text(row["size"]),
            made_by,
            " > ".join(kinds) or "none",
            row["tiles"],
            " -> ".join(ports),
        )

    headings = (heading, "Chip", "Model", "Size", "Made by", "Wrapper", "Tiles", "Inputs and outputs")
    return table(headings, (cells(*entry) for entry in rows))


def record_lines(record: Report) -> Iterator[str]:
    owner = f" ({record['owner']})" if record["owner"] else ""
    yield f"{record['offset']:#010x}  {record['record']}{owner}, {record['size']:,} bytes"
    for field in record["fields"]:
        name = field["name"] + (" [{}:{}]".format(*field["bits"]) if "bits" in field else "")
        line = f"  {field['offset']:#010x}  {name:<36} {_value(field['value'])}"
        yield f"{line}  (unknown)" if field["unknown"] else line


def _value(value: object) -> str:
    if isinstance(value, list):
        return " ".join(f"{item:#x}" if isinstance(item, int) and item > 9 else str(item) for item in value)
    return f"{value} ({value:#x})" if isinstance(value, int) and abs(value) > 9 else repr(value)


def byte_lines(report: Report) -> Iterator[str]:
    section = report["section"]
    place = (
        f", at {section['offset']:#x} in section {section['index']} ({section['name']})" if section else ""
    )
    yield f"{report['offset']:#x} holds {report['value']:#04x}: {report['kind']}{place}"
    if report["record"]:
        yield from record_lines(report["record"])
    yield from report["notes"]
