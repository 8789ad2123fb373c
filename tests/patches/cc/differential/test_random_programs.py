"""A few of the random programs. `python -m tests.patches.cc.differential.sweep` runs any number."""

from itertools import product

import pytest

from blobkit._base.clang import CSource
from blobkit._base.errors import KernelFault
from blobkit.oracle.host import build, build_host_kernel
from tests.patches.cc.differential import loops, sweep
from tests.patches.cc.differential.compare import LEVELS, assert_matches_host
from tests.patches.cc.differential.programs import random_program, random_trials

UNDEFINED = (
    "signed-integer-overflow,shift-base,shift-exponent,integer-divide-by-zero,"
    "float-cast-overflow,array-bounds,builtin"
)


@pytest.mark.parametrize(("seed", "level"), [*product(range(3), LEVELS), (0, "1"), (1, "3")])
def test_program_matches_its_host_build(seed, level):
    assert_matches_host(random_program(seed), random_trials(seed), level)


@pytest.mark.parametrize(("seed", "chip"), [(0, "3720"), (1, "5010")])
def test_fast_math_changes_no_sum_of_small_whole_numbers(seed, chip):
    source = random_program(seed, whole=True)
    assert_matches_host(source, random_trials(seed, whole=True), "2", chip=chip, fast_math=True)


@pytest.mark.parametrize("fast_math", [False, True])
@pytest.mark.parametrize(("seed", "chip"), [(0, "3720"), (1, "4000"), (2, "5010")])
def test_loops_match_their_host_build(seed, chip, fast_math):
    source = loops.random_program(seed, whole=fast_math)
    assert_matches_host(source, loops.random_trials(seed, fast_math), "2", chip=chip, fast_math=fast_math)


def test_a_seed_names_one_program():
    assert random_program(7) == random_program(7) != random_program(8)


@pytest.fixture
def run_sanitized(monkeypatch):
    """Run a host build that traps on undefined behaviour."""
    checks = ("-Xclang", f"-fsanitize={UNDEFINED}", "-Xclang", f"-fsanitize-trap={UNDEFINED}")
    monkeypatch.setattr(build, "_CHECKED_ACCESS", (*build._CHECKED_ACCESS, *checks))
    monkeypatch.setattr(build, "cached", lambda kind, key, make: make())

    def run(source, trials):
        kernel = build_host_kernel(source)
        return [kernel.run(staged.memory, staged.call) for staged in (trial.staged() for trial in trials)]

    return run


def test_programs_have_no_undefined_behaviour(run_sanitized):
    for seed in range(100, 103):
        assert not any(
            outcome.warnings for outcome in run_sanitized(random_program(seed), random_trials(seed))
        )
    overflows = CSource("void controlled_act(int address) { volatile int product = address * 3; }")
    with pytest.raises(KernelFault, match="trap"):
        run_sanitized(overflows, random_trials(0))


def test_shrinking_keeps_only_what_the_failure_needs():
    text = random_program(3).text
    culprit = next(
        line for line in reversed(text.splitlines()) if line.startswith(" " * 8) and line.endswith(";")
    )
    shrunk = sweep.shrink(text, lambda candidate: culprit in candidate)
    assert culprit in shrunk and shrunk.count("{") == shrunk.count("}") and len(shrunk) < len(text) / 2


def test_the_sweep_reports_failures(monkeypatch, capsys):
    monkeypatch.setattr(
        sweep, "assert_matches_host", lambda source, *_, **__: 1 / (source.name != "seed_2.c")
    )
    assert sweep.main(["0", "2"]) == 0 and sweep.main(["1", "4", "--levels", "s"]) == 1
    report = capsys.readouterr().out
    assert (
        "seed 2 at -Os on NPU3720: ZeroDivisionError" in report and "2 of 3 programs match at -Os" in report
    )


def test_the_sweep_resumes_with_what_has_not_matched_under_the_same_settings(monkeypatch, tmp_path):
    tried = []

    def all_but_one_match(source, *_, **__):
        tried.append(source.name)
        assert source.name != "seed_1.c"

    monkeypatch.setattr(sweep, "assert_matches_host", all_but_one_match)
    journal = ["--journal", str(tmp_path / "journal")]
    for arguments in ("0 2 --levels 2", "0 3 --levels 2", "0 --levels s"):
        sweep.main([*arguments.split(), *journal])
    assert tried == [f"seed_{seed}.c" for seed in (0, 1, 1, 2, 0)]
