"""Fuzzed validation of kernels, validation of hardware, and discovery by experiment.

The public interface is what this module exports. pytest loads it on every run, with the plugin, so each
name is imported at first use.
"""

from __future__ import annotations

import typing as _typing
from importlib import import_module as _import_module

_EXPORTS = {
    "assertions": "assert_example assert_kernel",
    "campaign": "run_campaign",
    "discovery": "Experiment Findings Lab list_experiments load_experiment",
    "domains": "Domain Signature",
    "example": "Example",
    "inference": "Field infer_fields",
    "models.campaign": "run_model_campaign",
    "reports.comparison": "Change ReportComparison compare_reports",
    "reports.record": "Counterexample",
    "reports.report": "Report load_report merge_reports",
    "reproducers": "replay write_reproducer",
    "results": "Point Result",
    "strategies": "arrays broadcast_shapes dtypes elements examples shapes",
    "subject": "Subject",
    "suite.runner": "run_suite",
    "tables": "Table",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> _typing.Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
