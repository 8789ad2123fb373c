"""What does a kernel find in its parameter block when it runs?

A kernel copies the block to its output. Each word is shown beside what blobkit expects from reading the
blob. Addresses in DDR are the driver's choice, so pointers into the block are shown from its start.
"""

from __future__ import annotations

from blobkit.formats.kernels.descriptor import DESCRIPTORS
from blobkit.probes.discovery import Findings, Lab
from blobkit.probes.experiments import inside
from blobkit.probes.tables import Table

_LARGEST_BLOCK = 4096
_KERNEL = b"""#include <blobkit/kernel.h>
BLOBKIT_KERNEL(args) {
    unsigned *record = bk_data(args, 1);
    record[0] = MARK;
    record[1] = args;
    for (unsigned i = 0; i < WORDS; i++) record[2 + i] = ((const unsigned *)args)[i];
}
"""


def run(lab: Lab) -> Findings:
    blob = inside.carrier(lab)
    count = min(
        inside.CHUNK_WORDS - 2,
        *(len(task.parameters.span) // 4 for task in blob._parsed.schedule.invocations),
    )
    patched = blob.patch(
        _KERNEL, definitions=[f"MARK={inside.MARK}", f"WORDS={count}"], toolchain=lab.toolchain
    )
    seen = [
        _relative(record[1 : 1 + count].tolist(), int(record[0])) for record in inside.records(lab, patched)
    ]
    schedule = patched._parsed.schedule
    expected = []
    for task in schedule.invocations:
        start = task.parameters.span.start
        segment = schedule.segment_at(task.parameters.span)
        assert segment and segment.data
        stored = memoryview(segment.data)[start - segment.address :][: 4 * count]
        expected.append(_relative(stored.cast("I").tolist(), start))
    # Where both tiles compute the same chunk, only one record comes back.
    nearest = [min(expected, key=lambda block: sum(map(str.__ne__, block, words))) for words in seen]
    wrong = sum(
        a != b for words, block in zip(seen, nearest, strict=True) for a, b in zip(words, block, strict=True)
    )
    names = _names(patched.descriptor_size or 0)
    rows = [
        [
            f"{4 * at:#04x}",
            names.get(4 * at, ""),
            *(_cell(words[at], block[at]) for words, block in zip(seen, nearest, strict=True)),
        ]
        for at in range(count)
    ]
    headings = ("Offset", "Field", *(f"Invocation {expected.index(block)}" for block in nearest))
    answer = f"{len(seen)} invocations reported {count} words each, "
    answer += f"and {wrong or 'none'} of those differ from the blob's own."
    return Findings(
        answer, [Table("The parameter block", headings, rows)], {"blocks": seen}, bool(wrong or not seen)
    )


def _relative(words: list[int], start: int) -> list[str]:
    return [
        f"block+{word - start:#x}" if 0 <= word - start < _LARGEST_BLOCK else f"{word:#x}" for word in words
    ]


def _cell(seen: str, expected: str) -> str:
    return seen if seen == expected else f"{seen}, not {expected}"


def _names(descriptor_size: int) -> dict[int, str]:
    layout = DESCRIPTORS[descriptor_size]
    names = {
        at * layout.size + layout.offset(field.name): f"{operand} {field.name}"
        for at, operand in enumerate(("input", "output"))
        for field in layout.struct.subcons
    }
    return names | {2 * layout.size: "dims and strides, innermost first"}
