"""How does a newer chip encode the SHAVE instructions of one that blobkit knows?

Intel's compiler carries most kernels for every chip. This fits the newer chip's slot widths, aligns each
kernel with its namesake, and proposes forms. `new` is a generation as the kernels' names give it, such as
4000 or 6000. A proposal says where bits are; only running a kernel shows what they mean.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from blobkit._base.errors import InputError
from blobkit.formats.chips import CHIPS, KNOWN_CHIPS, NPU3720
from blobkit.formats.kernels.kernel import Kernel
from blobkit.formats.kernels.kernel_elf import read_kernel_elf
from blobkit.formats.kernels.library import extract_kernels
from blobkit.formats.shave.flow import code_packets
from blobkit.formats.shave.forms import Slot, Unit
from blobkit.formats.shave.isa import InstructionSet, Packet, instruction_set
from blobkit.intel.offline import require_installation
from blobkit.probes.discovery import Findings, Lab
from blobkit.probes.experiments.isa_alignment import Proposal, propose_forms, proposed_set
from blobkit.probes.experiments.isa_framing import fit_widths, landings, read_packets, with_widths
from blobkit.probes.tables import Table

_FRAMING_KERNELS = 12


def run(lab: Lab, new: str, *, known: str = NPU3720.name, kernels: int = 60) -> Findings:
    """`kernels` is how many namesakes to align, smallest first."""
    old_isa = instruction_set(known)
    pairs = _namesakes(lab, known, new)[: max(kernels, 1)]
    widths = fit_widths([kernel for _, kernel in pairs[:_FRAMING_KERNELS]], old_isa)
    frame = with_widths(old_isa, widths)
    listings = [read_packets(kernel, frame) for _, kernel in lab.track(pairs, "Reading kernels")]
    framed = sum(bool(packets) and all(landings(packets)) for packets in listings)
    namesakes = [
        (_slots(code_packets(old, old_isa)), _slots(packets))
        for (old, _), packets in zip(pairs, listings, strict=True)
    ]
    proposals = propose_forms(namesakes, old_isa, frame)
    proposed = proposed_set(proposals, frame)
    slots = [proposed.decode_slot(*slot[:3]) for _, raw in namesakes for slot in raw]
    decoded = [slot for slot in slots if slot.form]
    answer = (
        f"{framed} of {len(pairs)} kernels frame. The {len(proposals)} proposed forms"
        f" decode {len(decoded) / max(len(slots), 1):.1%} of their {len(slots):,} slots."
    )
    data: dict[str, object] = {
        "framed": framed,
        "kernels": len(pairs),
        "slots": len(slots),
        "decoded": len(decoded),
    }
    chip = next((chip.name for chip in CHIPS.values() if new in (chip.name, chip.family)), None)
    if chip and instruction_set(chip).widths == widths:
        data["agreeing"] = agreeing = sum(_reads_alike(slot, instruction_set(chip)) for slot in decoded)
        answer += (
            f" blobkit's own table reads {agreeing / max(len(decoded), 1):.1%} of those in the same way."
        )
    tables = [_width_table(old_isa, frame, slots), _form_table(proposals, old_isa)]
    surprising = chip is not None and instruction_set(chip).widths != widths
    return Findings(answer, tables, {**data, "widths": [list(row) for row in widths]}, surprising)


def _namesakes(lab: Lab, known: str, new: str) -> list[tuple[Kernel, Kernel]]:
    installation = require_installation(lab.openvino)
    lab.used(f"the kernels in Intel's compiler (OpenVINO {installation.version})")
    library = extract_kernels(installation.compiler_library)
    old_end, new_end = (
        f"_{KNOWN_CHIPS[name].family if name in KNOWN_CHIPS else name}xx" for name in (known, new)
    )
    stems = [name.removesuffix(new_end) for name in library if name.endswith(new_end)]
    pairs = [
        (library[stem + old_end], library[stem + new_end]) for stem in stems if stem + old_end in library
    ]
    if not pairs:
        generations = sorted({name[-6:-2] for name in library if name.endswith("xx")})
        raise InputError(
            f"no kernel is built for both {known} and {new}", f"Choose from {', '.join(generations)}."
        )
    return [
        (read_kernel_elf(old), read_kernel_elf(raw))
        for old, raw in sorted(pairs, key=lambda pair: len(pair[1]))
    ]


def _slots(packets: Sequence[Packet]) -> list[Slot]:
    return [slot for packet in packets for slot in packet.slots]


def _reads_alike(slot: Slot, isa: InstructionSet) -> bool:
    own = isa.decode_slot(*slot[:3])
    return (own.name, own.operands) == (slot.name, slot.operands)


def _width_table(known: InstructionSet, new: InstructionSet, slots: Sequence[Slot]) -> Table:
    total = Counter(slot.unit for slot in slots)
    undecoded = Counter(slot.unit for slot in slots if not slot.form)
    rows = [
        (
            unit.name,
            *("/".join(map(str, isa.widths[unit])) for isa in (known, new)),
            total[unit],
            undecoded[unit],
        )
        for unit in Unit
    ]
    return Table("Units", ("Unit", "Known widths", "New widths", "Slots", "Undecoded"), rows)


def _form_table(proposals: Sequence[Proposal], known: InstructionSet) -> Table:
    unchanged = {(form.unit, form.size_class, form.value, form.name, form.fields) for form in known.forms}
    rows = [
        (
            form.unit.name,
            form.size_class,
            f"{form.mask:x}",
            f"{form.value:x}",
            form.name,
            " ".join(field.spelling() for field in form.fields),
            support,
        )
        for form, support in sorted(proposals, key=lambda proposal: (proposal.form.unit, proposal.form.name))
        if (form.unit, form.size_class, form.value, form.name, form.fields) not in unchanged
    ]
    return Table(
        "Forms that moved",
        ("Unit", "Class", "Mask", "Value", "Name", "Operands", "Support"),
        rows,
        "Support counts the different payloads that agree. LSU1 has the forms of LSU0.",
    )
