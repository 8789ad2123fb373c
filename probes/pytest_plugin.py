"""The `probe_kernel` and `probe_shard` fixtures, and their options.

Every pytest run on a machine with blobkit loads this module, so it imports nothing until a fixture is used.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from blobkit.probes.reports.report import Report

_PROPERTY = "blobkit_report"  # a test's reports travel in it, from xdist's workers on any machine


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("blobkit", "fuzzed validation of NPU kernels").addoption
    add("--probe-examples", type=int, metavar="N", help="Examples for each kernel, whatever its test says.")
    add("--probe-seed", type=int, metavar="N", help="The seed, whatever a test says.  [default: 0]")
    add("--probe-backend", metavar="NAME", help="auto, emulator or npu, whatever a test says.")
    add(
        "--probe-shards",
        type=int,
        default=1,
        metavar="N",
        help="Split each campaign into N tests, for xdist.",
    )
    add("--probe-reports", metavar="FOLDER", help="Write each test's report here, with its shards merged.")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("probe_shards") < 1:
        raise pytest.UsageError("--probe-shards must be 1 or more")
    if config.getoption("probe_reports") and not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Collector(Path(config.getoption("probe_reports")).absolute()))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    shards = metafunc.config.getoption("probe_shards")
    if shards > 1 and "probe_shard" in metafunc.fixturenames:
        numbers = range(1, shards + 1)
        ids = [f"shard{number}of{shards}" for number in numbers]
        metafunc.parametrize("probe_shard", [(number, shards) for number in numbers], ids=ids, indirect=True)


@pytest.fixture
def probe_shard(request: pytest.FixtureRequest) -> tuple[int, int]:
    """(K, N): this test is shard K of the N that --probe-shards asks for."""
    return getattr(request, "param", (1, 1))


@pytest.fixture
def probe_kernel(request: pytest.FixtureRequest, probe_shard: tuple[int, int]) -> Callable[..., Report]:
    """`blobkit.probes.assert_kernel`, with seed 0 by default, and under the --probe-* options."""
    import json

    from blobkit.probes.assertions import campaign_of, require_pass

    def probe(kernel: Any, against: Any = None, **keywords: Any) -> Report:
        __tracebackhide__ = True
        given = {name: request.config.getoption(f"probe_{name}") for name in ("examples", "seed", "backend")}
        chosen = {name: value for name, value in given.items() if value is not None}
        subject, report = campaign_of(
            kernel, against, {"seed": 0, "shard": probe_shard, **keywords, **chosen}
        )
        if request.config.getoption("probe_reports"):
            request.node.user_properties.append((_PROPERTY, json.dumps(report.to_json())))
        return require_pass(subject, report)

    return probe


class _Collector:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.shards: dict[str, list[str]] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        texts = [
            str(text) for name, text in report.user_properties if name == _PROPERTY and report.when == "call"
        ]
        test = re.sub(r"shard\d+of\d+", "", report.nodeid)
        for number, text in enumerate(texts):
            self.shards.setdefault(f"{test}-{number}" if number else test, []).append(text)

    def pytest_sessionfinish(self) -> None:
        import json

        from blobkit.probes.reports.report import Report, merge_reports

        self.folder.mkdir(parents=True, exist_ok=True)
        taken: set[str] = set()
        for test, texts in sorted(self.shards.items()):
            name = re.sub(r"[^\w.]+", "-", test).strip("-")[-150:]
            while name.lower() in taken:
                name += "_"
            taken.add(name.lower())
            merged = merge_reports(Report.from_json(json.loads(text)) for text in texts)
            merged.save(self.folder / f"{name}.json")
