"""How much of Intel's NPU4000 and NPU5010 code decodes.

python -m tests.formats.shave.survey                 framing, coverage and detection
python -m tests.formats.shave.survey --reassemble    also through the text of each listing, which is slow
"""

import sys
from collections import Counter

from blobkit.formats.kernels.kernel_elf import read_kernel_elf
from blobkit.formats.kernels.library import extract_kernels
from blobkit.formats.shave.assembler import assemble
from blobkit.formats.shave.detect import detect_chip
from blobkit.formats.shave.isa import instruction_set
from blobkit.formats.shave.listing import disassemble
from blobkit.intel.offline import require_installation
from blobkit.probes.experiments.isa_framing import landings, read_packets

SUFFIXES = {"3720": "_3720xx", "4000": "_4000xx", "5010": "_5000xx"}
LATER_CHIPS = ("4000", "5010")


def kernels_of(library, chip):
    suffix = SUFFIXES[chip]
    return {
        name.removesuffix(suffix): read_kernel_elf(raw)
        for name, raw in library.items()
        if name.endswith(suffix)
    }


def survey(kernel, chip):
    isa = instruction_set(chip)
    packets = read_packets(kernel, isa)
    slots = [slot for packet in packets for slot in packet.slots]
    known = [
        slot for slot in slots if slot.form and isa.slot(slot.unit, slot.name, *slot.operands)[:3] == slot[:3]
    ]
    starts = {packet.offset for packet in packets}
    return Counter(
        kernels=1,
        framed=all(landings(packets)) and all(f.offset in starts for f in kernel.notes.functions),
        detected=detect_chip(kernel) == chip,
        slots=len(slots),
        reencoded=len(known),
        pinned=sum(not slot.form.is_guess for slot in known),
    )


def reassembles(kernel, chip):
    again = assemble(disassemble(kernel, chip))
    return (again.text, again.entry, again.notes.chip) == (kernel.text, kernel.entry, chip)


def main():
    library = extract_kernels(require_installation().compiler_library)
    for chip in LATER_CHIPS:
        total = Counter()
        for name, kernel in kernels_of(library, chip).items():
            total += (own := survey(kernel, chip)) + Counter(
                reassembled="--reassemble" in sys.argv and reassembles(kernel, chip)
            )
            if missed := [test for test in ("framed", "detected") if not own[test]]:
                print(f"NPU{chip} {name}: not {' or '.join(missed)}", flush=True)
        print(f"NPU{chip}:", ", ".join(f"{count:,} {what}" for what, count in total.items()), flush=True)


if __name__ == "__main__":
    main()
