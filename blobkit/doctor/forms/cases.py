"""Every case for a chip, from the compiler's own table of what it may select."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from blobkit.doctor.forms.control import assumptions, control_programs
from blobkit.doctor.forms.generated import FormTest
from blobkit.doctor.forms.harness import Case, Frame
from blobkit.formats.shave.forms import Form
from blobkit.patches.cc.target.operations import selectable_forms


class Entry(NamedTuple):
    id: str
    form: Form | None  # None for an assumption that concerns all forms
    make: Callable[[], Case]


def _forms(frame: Frame) -> dict[str, Form]:
    return {form.label: form for form in selectable_forms(frame.core.name)}


def form_tests(frame: Frame) -> Iterator[FormTest]:
    """For the forms that have no program of their own."""
    programs = control_programs(frame.chip)
    return (FormTest(form, frame) for label, form in _forms(frame).items() if label not in programs)


def entries(frame: Frame) -> Iterator[Entry]:
    forms = _forms(frame)
    for label, program in control_programs(frame.chip).items():
        if label in forms:
            yield Entry(f"instruction/{label}", forms[label], partial(program.case, frame))
    for name, program in assumptions(frame.chip).items():
        yield Entry(f"latency/{name}", None, partial(program.case, frame))
    for test in form_tests(frame):
        yield Entry(f"instruction/{test.form.label}", test.form, test.values)
        if test.has_destination:
            yield Entry(f"latency/{test.form.label}", test.form, test.timing)
