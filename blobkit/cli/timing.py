"""Printing estimates of time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from blobkit.cli.output import print_table, say

if TYPE_CHECKING:
    from blobkit.oracle.timing.estimate import Estimate
    from blobkit.running.profile import Profile

_ROWS_SHOWN = 15
_PART_NAMES = {
    "shave": "SHAVE",
    "shave_stalls": "stalls",
    "cold_code": "cold code",
    "dma": "DMA",
    "dpu": "DPU",
}


def estimate_line(estimate: Estimate) -> str:
    parts = (f"{_PART_NAMES.get(part, part)} {time:,.1f}" for part, time in estimate.parts_us.items() if time)
    gap = (
        f", and more for {estimate.calls_not_run:,} calls that did not run" if estimate.calls_not_run else ""
    )
    return f"an estimated {estimate.total_us:,.1f} us = {' + '.join(parts)}{gap}"


def timing_json(profile: Profile) -> dict[str, Any]:
    assert profile.estimate
    return {
        **profile.estimate.to_json(),
        "nodes": profile.nodes,
        "critical_path": profile.critical_path,
        "replacements": profile.replacements,
        "stock_estimated_us": profile.stock_estimate and profile.stock_estimate.total_us,
    }


def print_timing(profile: Profile, has_model: bool) -> None:
    assert profile.estimate
    total = profile.estimate.total_us
    say()
    say(f"On a device: {estimate_line(profile.estimate)}")
    say()
    shown = profile.nodes[:_ROWS_SHOWN]
    rows = [
        (
            row["node"],
            *(
                f"{row[key]:,.1f}" if row[key] else ""
                for key in ("shave_us", "dpu_us", "dma_us", "critical_us")
            ),
            f"{row['critical_us'] / total:.1%}",
        )
        for row in shown
    ]
    if rest := profile.nodes[_ROWS_SHOWN:]:
        time = sum(row["critical_us"] for row in rest)
        rows.append((f"{len(rest):,} more (see --json)", "", "", "", f"{time:,.1f}", f"{time / total:.1%}"))
    print_table(("Node", "SHAVE (us)", "DPU (us)", "DMA (us)", "Critical path (us)", "Share"), rows)
    if profile.stock_estimate:
        say()
        print_table(
            ("Custom kernel", "Takes (us)", "Replaces", "Which takes (us)"),
            (
                (
                    row["node"],
                    f"{row['custom_us']:,.1f}",
                    ", ".join(row["replaced"]) or "nothing with a task of its own",
                    f"{row['replaced_us']:,.1f}",
                )
                for row in profile.replacements
            ),
        )
        say(
            f"Without custom kernels, the model takes an estimated {profile.stock_estimate.total_us:,.1f} us."
        )
    if not has_model:
        say("`--model MODEL` names the nodes, and compares custom kernels with the layers they replaced.")
