"""All that differs between chips. A new chip is one record here, and the tables that the record names.

Ids, tiles and firmware names: intel/linux-npu-driver. Elsewhere a chip goes by its name, such as "4000".
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from blobkit._base.errors import UnsupportedError

# Cycles until a result can be read, by the first pattern that matches UNIT.NAME. All else takes one.
Latencies = tuple[tuple[str, int], ...]

# Most were measured on a device by qwen.rs (see NOTICE); Intel's schedules bound the rest.
_FIRST_LATENCIES: Latencies = (
    (r"LSU.\.LDI[LH]", 1),
    (r"LSU.\.LD.*", 7),  # the high half of a 128-bit load lands one cycle later
    (r"IAU\.(MUL|LMULL|LMULH)", 2),
    (r"SAU\.DIV\.F16", 8),
    (r"SAU\.DIV\.F32", 12),
    (r"SAU\.DIV\..32", 14),
    (r"SAU\.MOD\..32", 15),
    (r"SAU\.DIV\..16", 9),
    (r"SAU\.MOD\..16", 10),
    (r".AU\.(SQT|RCP|RQT|SIN|COS|LOG2?|EXP2?|SIGM|TANH|SUMX\.F..|MAC.W\.F..)", 5),
    (r".AU\.MAC.W\..*", 4),
    (r"[SV]AU\.(MUL\..*|(ADD|SUB|ADIFF|ACC.W)\.F..)", 3),
    (r"[SV]AU\.((ADD|SUB|SHL|SHR|FRAC|ACC.W|BSR|BSF)\..*|SWZ)", 2),
    (r"CMU\.(MIN|MAX|CLAMP0|CLAMPAB|LUTW?)\..*", 2),
    (r"CMU\.(CV.|SPLAT)\.(F\d+\.[IU]\d+|[IU]\d+\.F\d+)", 2),
)
# No device has confirmed these. One cycle more breaks Intel's kernels, so each is a safe wait.
_WIDE_LATENCIES: Latencies = (
    (r"LSU.\.LDI[LH]", 1),
    (r"LSU.\.LD.*", 9),
    (r"SAU\.MULH\..*", 3),
    (r"SAU\.SUMV\..*", 2),
    (r"CMU\.(COMPRESS|EXPANDM?|PERM|MINMAX)\..*", 2),
    (r"CMU\.CV\d+\.(F\d+\.[IU]\d+|[IU]\d+\.F\d+).*", 2),
    *_FIRST_LATENCIES,
)


@dataclass(frozen=True)
class Core:
    """A design of the ACT-SHAVE. Its instructions are in shave/forms_NAME.tsv."""

    name: str  # that of the first chip to have it
    vector_bytes: int
    lsu_bits: tuple[int, int, int]  # an LSU slot's payload in each size class
    latencies: Latencies
    polls_for_preemption: bool  # whether its kernels' loops must look for a request to yield
    flushed_float_bits: tuple[int, ...] = (16, 32)  # the widths of float whose subnormals become zero
    loads_fresh_stores: bool = False  # a device loaded what the other LSU had stored one cycle before

    @property
    def is_wide(self) -> bool:
        """The cores with wide vectors also share their encodings and control registers."""
        return self.vector_bytes > _FIRST_CORE.vector_bytes


class RingHalves(NamedTuple):
    """How many records the firmware loads into each ring at a time."""

    dpu_tasks: int
    dpu_workloads: int
    invocations: int
    dma_tasks: int


@dataclass(frozen=True)
class Costs:
    """What the time model charges. wiki/timing.md says where each figure comes from."""

    launch_us: float  # the driver and firmware, around an inference
    barrier_us: float  # from a barrier's last producer to its consumers
    shave_mhz: float
    invocation_us: float
    dma_task_us: float
    dma_bytes_per_us: float  # of one engine, to or from DDR
    dpu_task_us: float
    dpu_f16_macs_per_us: float  # of one tile, sustained
    dpu_int8_macs_per_us: float
    cmx_bytes_per_us: float  # what one DPU or DMA engine streams within CMX
    cmx_stall_cycles: float = 0.3  # for each operation of an LSU
    ddr_stall_cycles: float = 1.0  # the same, in a call that has operands in DDR
    cold_packet_cycles: float = 14  # for a packet that is not in the instruction cache


class Product(NamedTuple):
    pci_id: int
    name: str


@dataclass(frozen=True)
class Chip:
    """None, or 0, stands for what blobkit does not know."""

    name: str
    products: tuple[Product, ...]  # Intel's compiler knows the chip by the first one's id
    platform_number: int  # in a blob's platform section
    family: str  # as in MoviTools' `-mcpu=5000xx`, and in the names of Intel's kernels
    firmware: str  # how its firmware files' names start
    tiles: int = 0
    cmx_bytes: int = 0  # in each tile
    carrier_row_bytes: int = (
        0  # the longest row that Intel's compiler is sure to fit in CMX beside its result
    )
    # Intel builds kernels whose operands lie in DDR to load through LSU1 alone, because of split accesses.
    reads_ddr_through_lsu1: bool = False
    ring_halves: RingHalves | None = None  # where the blob's own tasks do not fetch the records
    reader: str | None = None  # its folder in readers/
    core: Core | None = None
    costs: Costs | None = None
    # The newest task format that each release's firmware runs, from the Linux driver's tags.
    linux_drivers: tuple[tuple[tuple[int, int], str], ...] = ()

    def __str__(self) -> str:
        return f"NPU{self.name}"


_FIRST_CORE = Core(
    "3720",
    16,
    (20, 24, 32),
    _FIRST_LATENCIES,
    polls_for_preemption=True,
    flushed_float_bits=(16,),
)
_LUNAR_CORE = Core(
    "4000", 64, (24, 28, 32), _WIDE_LATENCIES, polls_for_preemption=True, loads_fresh_stores=True
)
_PANTHER_CORE = Core("5010", 64, (24, 28, 32), _WIDE_LATENCIES, polls_for_preemption=False)

_FIRST_COSTS = Costs(
    launch_us=430,
    barrier_us=2.5,
    shave_mhz=545,
    invocation_us=2.7,
    dma_task_us=2.5,
    dma_bytes_per_us=25_000,
    dpu_task_us=3.5,
    dpu_f16_macs_per_us=900_000,
    dpu_int8_macs_per_us=2_800_000,
    cmx_bytes_per_us=100_000,
)
_LUNAR_COSTS = Costs(
    launch_us=220,
    barrier_us=1.0,
    shave_mhz=1000,
    invocation_us=2.0,
    dma_task_us=1.0,
    dma_bytes_per_us=25_000,
    dpu_task_us=1.5,
    dpu_f16_macs_per_us=1_300_000,
    dpu_int8_macs_per_us=2_600_000,
    cmx_bytes_per_us=100_000,
)
_PANTHER_COSTS = Costs(
    launch_us=300,
    barrier_us=1.0,
    shave_mhz=1000,
    invocation_us=2.0,
    dma_task_us=1.0,
    dma_bytes_per_us=25_000,
    dpu_task_us=1.5,
    dpu_f16_macs_per_us=3_800_000,
    dpu_int8_macs_per_us=7_600_000,
    cmx_bytes_per_us=100_000,
)

NPU3720 = Chip(
    name="3720",
    products=(Product(0x7D1D, "Meteor Lake"), Product(0xAD1D, "Arrow Lake")),
    platform_number=3,
    family="3720",
    firmware="vpu_37xx",
    ring_halves=RingHalves(16, 128, 16, 128),
    tiles=2,
    cmx_bytes=0x200000,
    carrier_row_bytes=900_000,
    reads_ddr_through_lsu1=True,
    reader="npu3720",
    core=_FIRST_CORE,
    costs=_FIRST_COSTS,
)
NPU4000 = Chip(
    name="4000",
    products=(Product(0x643E, "Lunar Lake"),),
    platform_number=4,
    family="4000",
    firmware="vpu_40xx",
    tiles=6,
    cmx_bytes=0x180000,
    carrier_row_bytes=730_000,
    reader="npu4000",
    core=_LUNAR_CORE,
    costs=_LUNAR_COSTS,
    linux_drivers=(((11, 4), "1.6.0"), ((11, 9), "1.17.0"), ((11, 13), "1.26.0")),
)
NPU5010 = Chip(
    name="5010",
    products=(Product(0xB03E, "Panther Lake"),),
    platform_number=5,
    family="5000",
    firmware="vpu_50xx",
    tiles=3,
    cmx_bytes=0x180000,
    carrier_row_bytes=730_000,
    reader="npu4000",
    core=_PANTHER_CORE,
    costs=_PANTHER_COSTS,
)
NPU5020 = Chip(
    name="5020",
    products=(Product(0xFD3E, "Wildcat Lake"),),
    platform_number=5020,
    family="5000",
    firmware="vpu_50xx",
    tiles=1,
    cmx_bytes=0x200000,
    carrier_row_bytes=900_000,
    reader="npu4000",
    core=_PANTHER_CORE,  # Intel's compiler gives it the kernels of NPU5010
    costs=_PANTHER_COSTS,
)
NPU6010 = Chip(
    name="6010",
    products=(Product(0xD71D, "Nova Lake"),),
    platform_number=6010,
    family="6000",
    firmware="vpu_60xx",
)

KNOWN_CHIPS = {chip.name: chip for chip in (NPU3720, NPU4000, NPU5010, NPU5020, NPU6010)}
# Those that blobkit reads, emulates and compiles for. The others it can only name.
CHIPS = {name: chip for name, chip in KNOWN_CHIPS.items() if chip.reader and chip.core}
CORES = {chip.core.name: chip.core for chip in CHIPS.values() if chip.core}
DEFAULT_CHIP = NPU3720.name  # where neither the user, a blob nor a device names one


def chip_named(name: str) -> Chip:
    if name not in CHIPS:
        raise UnsupportedError(f"unknown chip {name!r}", f"Choose one of {', '.join(CHIPS)}.")
    return CHIPS[name]


def core_of(name: str) -> Core:
    core = CHIPS[name].core if name in CHIPS else None
    if core is None:
        raise UnsupportedError(
            f"the SHAVE instruction set of NPU{name} is not known", f"Choose one of {', '.join(CHIPS)}."
        )
    return core


def run_the_same_code(first: str, second: str) -> bool:
    """Whether a kernel for one chip also suits the other."""
    if first in CHIPS and second in CHIPS:
        return core_of(first) == core_of(second)
    return first == second


def chip_with_pci_id(pci_id: int) -> Chip | None:
    owners = (chip for chip in KNOWN_CHIPS.values() for one in chip.products if one.pci_id == pci_id)
    return next(owners, None)


def chip_with_platform_number(number: int) -> Chip | None:
    return next((chip for chip in KNOWN_CHIPS.values() if chip.platform_number == number), None)


def first_of_family(family: str) -> Chip | None:
    return next((chip for chip in KNOWN_CHIPS.values() if chip.family == family), None)
