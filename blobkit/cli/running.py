"""Commands that run a blob: run and check."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from blobkit._base.errors import InputError, blaming
from blobkit._base.files import refuse_overwriting
from blobkit.cli import options, replacements
from blobkit.cli.output import print_json, print_table, say
from blobkit.cli.timing import print_timing, timing_json

if TYPE_CHECKING:
    from blobkit.running.checking import CheckResult
    from blobkit.running.sessions import RunResult

_ROWS_SHOWN = 12


@click.command()
@click.argument("blob")
@options.execution
@options.output("OUT.npz", "The outputs, by name. OUT.npy takes a single one.")
@click.option(
    "--profile", is_flag=True, help="On the emulator: estimated time by node, and cycles down to the C line."
)
@click.option(
    "--model", metavar="MODEL", help="Profile it in the terms of the model that it was compiled from."
)
@click.option("--trace", metavar="TRACE.json", help="Profile it, and write the schedule for Perfetto.")
@click.option("--state", metavar="OUT.npz", help="Go on from the model's state in an earlier run's output.")
@options.as_json
def run(
    blob: str,
    input_files: tuple[str, ...],
    output: str,
    state: str | None,
    profile: bool,
    model: str | None,
    trace: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Run one inference. Exit 1 if a kernel faults."""
    from blobkit.blob import open as open_blob
    from blobkit.inspection.summary import port_summary
    from blobkit.running.arrays import describe, read_inputs, read_state, write_outputs

    opened = open_blob(blob)
    with blaming(blob):
        inputs, files = read_inputs(opened.inputs, input_files)
        if state is not None:
            inputs = read_state(opened.inputs, state) | inputs
    refuse_overwriting(output, [blob, state, model, *files])
    if trace is not None:
        refuse_overwriting(trace, [blob, state, model, *files])
        if Path(trace).resolve() == Path(output).resolve():
            raise InputError("--trace and -o name the same file", "Give the trace its own.")
    profiled = None
    if profile or model is not None or trace is not None:
        profiled = opened.profile(inputs, model=model, **settings)
        result = profiled.result
    else:
        result = opened.run(inputs, **settings)
    write_outputs(output, result)
    if profiled and trace is not None:
        profiled.save_trace(trace)
    if as_json:
        print_json(
            {
                "schema": "blobkit.run.v1",
                "file": blob,
                "output": output,
                "backend": result.backend,
                "shave_cycles": result.shave_cycles,
                "outputs": list(map(port_summary, opened.outputs)),
                "warnings": result.warnings,
                "device": result.device and result.device.to_json(),
                "flushes": dict(result.flushes),
                "printed": [line._asdict() for line in result.printed],
                "profile": profiled and profiled.groups,
                "timing": profiled and timing_json(profiled),
            }
        )
        return
    say(f"{output}: {'; '.join(map(describe, opened.outputs))}")
    _print_flushes(result.flushes)
    say(what_ran(result))
    if profiled:
        _print_profile(profiled.groups)
        print_timing(profiled, has_model=model is not None)
    if trace is not None:
        say(f"Wrote {trace}. Open it at ui.perfetto.dev.")


def _print_profile(groups: Sequence[Mapping[str, Any]]) -> None:
    from blobkit.running.bench import CYCLES_NOTE

    total = sum(group["cycles"] for group in groups)
    for group in sorted(groups, key=lambda group: -group["cycles"]):
        cycles = group["cycles"]
        name = group["node"] or group["kernel"] or "Intel's kernel"
        say(f"\nGroup {group['group']} ({name}): {cycles:,} cycles, {cycles / max(total, 1):.1%} of all")
        say("Units in use: " + ", ".join(f"{unit} {share:.0%}" for unit, share in group["occupancy"].items()))
        invocations = [
            (f"{one['index']} (tile {one['tile']}, {one['elements']:,} elements)", one["cycles"])
            for one in group["invocations"]
        ]
        _print_costs("Invocation", invocations, cycles)
        _print_costs("Function", [(one["name"], one["cycles"]) for one in group["functions"]], cycles)
        lines = [(one["file"] and f"{one['file']}:{one['line']}", one["cycles"]) for one in group["lines"]]
        _print_costs("Line", lines, cycles)
    say(f"\n{CYCLES_NOTE}" if groups else "No group runs on SHAVE, so there are no cycles to count.")


def _print_costs(heading: str, costs: Sequence[tuple[str | None, int]], total: int) -> None:
    """Prints nothing if no row has a name, as with the functions and lines of Intel's kernels."""
    if not any(name for name, _ in costs):
        return
    rows = list(costs[:_ROWS_SHOWN])
    rest = costs[_ROWS_SHOWN:]
    if rest:
        rows.append((f"{len(rest):,} more (see --json)", sum(cycles for _, cycles in rest)))
    say()
    cells = ((name or "(unknown)", f"{cycles:,}", f"{cycles / max(total, 1):.1%}") for name, cycles in rows)
    print_table((heading, "Cycles", "Share"), cells)


@click.command(cls=replacements.CommandWithKernels)
@click.argument("blob")
@click.option(
    "--against",
    required=True,
    metavar="REFERENCE",
    help="ref.py:FUNCTION, K.c (its host build), an ONNX or IR model (on the CPU), or another blob.",
)
@click.option(
    "--custom",
    "customs",
    metavar="NODE=K.c",
    multiple=True,
    help="With a model: these nodes' values come from a kernel's host build, or from ref.py:FUNCTION. "
    "It takes the settings that it takes in `compile`.",
)
@replacements.shared_settings
@options.execution
@options.random_inputs
@click.option("--atol", type=float, help="Absolute error allowed.")
@click.option("--rtol", type=float, help="Error allowed on top of that, relative to the reference.")
@click.option("--ulp", type=float, help="Error allowed in units in the last place.")
@options.group("With K.c: the group that the host build stands in for.")
@options.preprocessor
@options.as_json
def check(blob: str, against: str, input_files: tuple[str, ...], as_json: bool, **settings: Any) -> int:
    """Run a blob and compare its outputs with a reference. Exit 1 if they differ."""
    from blobkit.blob import open as open_blob
    from blobkit.running.arrays import read_inputs

    opened = open_blob(blob)
    with blaming(blob):
        inputs = read_inputs(opened.inputs, input_files)[0] if input_files else None
    custom = replacements.parse_customs(settings.pop("customs"), replacements.take_shared(settings))
    result = opened.check(against, inputs, custom=custom, **settings)
    if as_json:
        print_json({**result.to_json(), "file": blob})
    else:
        print_check(result)
    return int(not result.passed)


def what_ran(result: RunResult | CheckResult) -> str:
    detail = result.device if result.shave_cycles is None else f"{result.shave_cycles:,} SHAVE cycles"
    return f"Ran on: {result.backend} ({detail})"


def _print_flushes(flushes: Mapping[str, int]) -> None:
    if flushes:
        operation, count = next(iter(flushes.items()))
        say(
            f"Subnormals flushed to zero: {sum(flushes.values()):,}, of which {count:,} in {operation}. "
            "--keep-subnormals shows what they change."
        )


def print_outputs(result: CheckResult) -> None:
    for name, found in result.outputs.items():
        say(
            f"{name}: max error {found.max_abs_error:.3g} absolute, {found.max_rel_error:.3g} relative, "
            f"{found.max_ulp_error:.3g} ULP, over {found.count:,} elements"
        )
        if found.cosine is not None:
            top1 = "" if found.top1_agreement is None else f", top-1 agreement {found.top1_agreement:.1%}"
            say(f"  cosine {found.cosine:.6f}{top1}, RMS error {found.rms_error:.3g} of the reference's")
        if found.not_finite:
            say(f"  {found.not_finite:,} elements are NaN or infinite where the other side is not")
        is_by_precision = found.rms_tolerance is not None
        if is_by_precision and found.rms_error is None:
            say(f"  The blob works in {result.precision}, so these may differ where rounding decides them")
        elif is_by_precision:
            say(f"  The blob works in {result.precision}, so the RMS error may be {found.rms_tolerance:.2g}")
        elif name in result.judged_as_f16:
            say("  The blob computes it through FP16, so it has FP16's tolerance")
        if found.flushed_subnormals:
            say(f"  {found.flushed_subnormals:,} subnormal results came out as zero, which is accepted")
        if found.undecided:
            say(f"  No verdict. {found.undecided}")
        if found.mismatch_count:
            allowed = f"atol {found.atol:g}, rtol {found.rtol:g}, {found.ulp:g} ULP"
            if is_by_precision and found.rms_error is not None:
                allowed += ", with atol fitted to each channel"
            say(f"  {found.mismatch_count:,} elements are outside the tolerance ({allowed}); the first:")
        for mismatch in found.mismatches:
            source = "" if mismatch.invocation is None else f", from invocation {mismatch.invocation}"
            say(f"    {list(mismatch.index)}: got {mismatch.got!r}, expected {mismatch.expected!r}{source}")


def print_check(result: CheckResult) -> None:
    print_outputs(result)
    if not result.passed:
        _print_flushes(result.flushes)
    say(f"Reference: {result.reference}")
    say(what_ran(result))
    if result.undecided:
        say("NO VERDICT", "yellow")
    else:
        say(*(("PASS", "green") if result.passed else ("FAIL", "red")))


COMMANDS = (run, check)
