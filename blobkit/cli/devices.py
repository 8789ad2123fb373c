"""Commands about the machine and its NPU: doctor, bench and top."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import islice
from typing import TYPE_CHECKING

import click

from blobkit._base.errors import MissingToolError, blaming
from blobkit.cli import options
from blobkit.cli.output import print_json, print_table, say, say_lines
from blobkit.cli.timing import estimate_line

if TYPE_CHECKING:
    from blobkit.device.telemetry import Reading
    from blobkit.doctor.checks import Check
    from blobkit.running.bench import Measurement

_COLOURS = {"ok": "green", "passed": "green", "warning": "yellow"} | dict.fromkeys(
    ("failed", "wrong", "lost"), "red"
)
_TOP_ROW = "{:<14}{:>6}{:>8}{:>16}{:>12}  {}"


@click.command()
@click.option(
    "--self-test",
    is_flag=True,
    help="Also run a ladder of blobs on the NPU. A rung may hang it, which ends other programs' jobs too.",
)
@click.option("--device", type=click.IntRange(0), metavar="N", help="The NPU for --self-test.  [default: 0]")
@options.movi_dll_dir
@options.as_json
def doctor(self_test: bool, device: int | None, as_json: bool) -> int:
    """Show what this machine can run, and how to fix what it cannot.

    Exit 0 if any backend can run. With --self-test: exit 1 if a rung fails, and 3 if none could be tried.
    """
    from blobkit.device.discovery import find_device
    from blobkit.doctor import selftest
    from blobkit.doctor.diagnosis import diagnose

    diagnosis = diagnose()
    if not as_json:
        _print_checks("System", diagnosis.checks)
        for kind, by_name in diagnosis.choices.items():
            _print_checks(f"\n{kind.capitalize()}", by_name.values())
    if not self_test:
        if as_json:
            print_json(diagnosis.to_json())
        return 0 if diagnosis.can_run else MissingToolError.exit_code
    if not diagnosis.devices:
        npu = diagnosis.choices["backends"]["npu"]
        raise MissingToolError(f"the self-test needs an NPU: {npu.detail}", npu.fix)
    tested = find_device(device)
    rungs = selftest.self_test(tested)
    if as_json:
        ladder = {"device": tested.to_json(), "rungs": list(map(asdict, rungs))}
        print_json({**diagnose().to_json(), "self_test": ladder})  # again, for what the ladder changed
    else:
        say(f"\nSelf-test on npu:{tested.index}: {tested}")
        for rung in rungs:
            error = "" if rung.max_abs_error is None else f" (max error {rung.max_abs_error:.3g})"
            _print_line(rung.status, rung.name, rung.detail + error)
    if all(rung.status == "skipped" for rung in rungs):
        return MissingToolError.exit_code
    return int(any(rung.is_failure for rung in rungs))


def _print_checks(heading: str, checks: Iterable[Check]) -> None:
    say(heading)
    for check in checks:
        _print_line(check.status, check.name, check.detail + (f"\n-> {check.fix}" if check.fix else ""))


def _print_line(status: str, name: str, text: str) -> None:
    start = f"  {status:<8} {name.replace('_', ' '):<18} "
    say_lines(start + text.replace("\n", "\n" + " " * len(start)), _COLOURS.get(status))


@click.command()
@click.argument("blobs", metavar="BLOB...", nargs=-1, required=True)
@click.option(
    "--input",
    "input_files",
    metavar="NAME=F.npy",
    multiple=True,
    help="An input, for every blob. Without it, inputs are random.",
)
@options.backend
@click.option("--runs", type=click.IntRange(1, 10**7), default=200, show_default=True, help="Timed runs.")
@click.option("--warmup", type=click.IntRange(0), default=20, show_default=True, help="Runs before those.")
@click.option("--seed", type=int, default=0, show_default=True, help="For random inputs.")
@options.as_json
def bench(
    blobs: tuple[str, ...],
    input_files: tuple[str, ...],
    backend: str,
    runs: int,
    warmup: int,
    seed: int,
    as_json: bool,
) -> None:
    """Compare blobs side by side: latency and throughput on the NPU, and an estimate anywhere."""
    from blobkit._base.errors import warn
    from blobkit.blob import open as open_blob
    from blobkit.running import DEFAULT_RANGE
    from blobkit.running.arrays import in_port_order, random_inputs, read_inputs
    from blobkit.running.bench import CYCLES_NOTE, ESTIMATE_NOTE, measure

    prepared = []
    for path in blobs:  # so that a bad last file is found before the first is timed
        opened = open_blob(path)
        with blaming(path):
            ports = opened.inputs
            given = (
                read_inputs(ports, input_files)[0]
                if input_files
                else random_inputs(ports, seed, DEFAULT_RANGE)
            )
            prepared.append((path, opened._parsed, in_port_order(ports, given)))
    results = []
    for path, blob, inputs in prepared:
        with blaming(path):
            results.append(measure(blob, inputs, backend, runs, warmup))
        warn(results[-1].warnings)
    any_emulated = any(result.shave_cycles is not None for result in results)
    notes = [CYCLES_NOTE] if any_emulated else []
    notes.append(ESTIMATE_NOTE)
    if as_json:
        listed = [
            {"file": path, **result.to_json(), "relative": _relative(result, results)}
            for path, result in zip(blobs, results, strict=True)
        ]
        print_json({"schema": "blobkit.bench.v1", "results": listed, "notes": notes})
        return
    _print_measurements(blobs, results)
    for path, result in zip(blobs, results, strict=True):
        if result.estimate:
            say(f"{path}: {estimate_line(result.estimate)}")
    devices = (
        f"{path}: {result.device}" for path, result in zip(blobs, results, strict=True) if result.device
    )
    for line in (*devices, *notes):
        say(line)


def _relative(result: Measurement, results: Sequence[Measurement]) -> float | None:
    """Its cost over that of the first blob, if the same backend ran both."""
    first = results[0]
    return result.cost / first.cost if first.cost and first.backend == result.backend else None


def _print_measurements(paths: Sequence[str], results: Sequence[Measurement]) -> None:
    rows = []
    for path, result in zip(paths, results, strict=True):
        row = {"Blob": path, "Backend": result.backend}
        if latency := result.latency:
            times = {"Min": latency.min, "Median": latency.median, "99%": latency.p99}
            row |= {f"{name} (us)": f"{value:,.1f}" for name, value in times.items()}
            row["Runs/s"] = f"{result.throughput:,.0f}"
        else:
            row["SHAVE cycles"] = f"{result.shave_cycles:,}"
        if result.estimate:
            row["Estimate (us)"] = f"{result.estimate.total_us:,.0f}"
        rows.append(row)
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    if len(rows) > 1:
        headings.append("Relative")
        for row, result in zip(rows, results, strict=True):
            row["Relative"] = "" if (ratio := _relative(result, results)) is None else f"{ratio:.2f}x"
    print_table(headings, ([row.get(heading, "") for heading in headings] for row in rows))


@click.command()
@click.option("--interval", type=float, default=1.0, metavar="SECONDS", help="At least 1.  [default: 1]")
@click.option(
    "--count",
    type=click.IntRange(1),
    metavar="N",
    help="Stop after N readings.  [default: never; 1 with --json]",
)
@options.as_json
def top(interval: float, count: int | None, as_json: bool) -> None:
    """Watch the NPU's utilisation, frequency and memory (Linux). It only reads."""
    from blobkit.device.telemetry import SHORTEST_INTERVAL, watch

    if not SHORTEST_INTERVAL <= interval <= 86400:
        raise click.BadParameter("give 1 to 86400 seconds.", param_hint="--interval")
    if as_json:
        samples = [list(map(asdict, readings)) for readings in islice(watch(interval), count or 1)]
        print_json({"schema": "blobkit.top.v1", "interval": interval, "samples": samples})
        return
    for number, readings in enumerate(islice(watch(interval), count)):
        if number % 20 == 0:
            say(_TOP_ROW.format("Device", "Chip", "Busy", "MHz", "Memory", "Power"))
        for reading in readings:
            say(_top_row(reading))


def _top_row(reading: Reading) -> str:
    def shown(value: object, form: str = "{}") -> str:
        return "-" if value is None else form.format(value)

    memory = reading.memory_bytes
    return _TOP_ROW.format(
        reading.pci_address,
        shown(reading.chip),
        shown(reading.utilization_percent, "{:.1f}%"),
        f"{shown(reading.frequency_mhz)} / {shown(reading.max_frequency_mhz)}",
        shown(memory and memory / 2**20, "{:,.1f} MiB"),
        shown(reading.power_state),
    )


COMMANDS = (doctor, bench, top)
