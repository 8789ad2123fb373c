"""A kernel's translated blocks, which grow as execution reaches new code and are shared by all cores."""

from __future__ import annotations

import threading
from array import array
from functools import lru_cache
from itertools import accumulate

import numpy as np

from blobkit.formats.kernels.kernel import TEXT_BASE
from blobkit.formats.shave.forms import Unit
from blobkit.formats.shave.isa import Packet, instruction_set
from blobkit.oracle.call import PacketCount
from blobkit.oracle.errors import NotModelled
from blobkit.oracle.shave import control, jit
from blobkit.oracle.shave.translate import LEAVE, Context, Exit, Translation, Translator

# Fusing a block costs about as much as running it this many times unfused.
HOT_RUNS = 250_000
MAX_BLOCKS = 200_000
_REVIEW_CYCLES = 2_000_000
_TEXT_PADDING = 16  # a vector load may start in the last constant


class Block:
    def __init__(self, translation: Translation) -> None:
        self.cycles = translation.cycles
        self.packets = translation.packets
        self.words = array("Q", translation.words)  # never resized: native code points into it
        self.address = self.words.buffer_info()[0]

    @property
    def runs(self) -> int:
        return self.words[control.RUNS_WORD]

    def offset_at(self, cycle: int) -> int:
        """The packet that is issuing so many cycles into the block."""
        ends = accumulate(packet.cycles for packet in self.packets)
        return next(packet.offset for packet, end in zip(self.packets, ends, strict=True) if end > cycle)


class Program:
    def __init__(self, text: bytes, chip: str, host: jit.Host, checks_hazards: bool = True) -> None:
        self.text = text
        self._checks_hazards = checks_hazards
        self._isa = instruction_set(chip)
        self.library = jit.library(chip, host)
        self.lock = threading.Lock()  # held for a whole call: blocks count their runs and are relinked
        self.blocks: dict[int, Block] = {}  # by address
        self.exits: list[tuple[Block, Exit]] = []
        self._image = np.frombuffer(text + bytes(_TEXT_PADDING), np.uint8)
        self._table = np.zeros(len(text), np.uint64)
        self.text_window = (TEXT_BASE, len(self._image), self._image.ctypes.data, 0)
        self.table_address = self._table.ctypes.data
        self._packets: dict[int, Packet] = {}
        self._by_context: dict[Context, Block] = {}
        self._entries: dict[int, Block] = {}
        self._context_numbers: dict[tuple[Context, str], int] = {}
        self._unfused: list[Block] = []
        self._fused_code: list[jit.NativeCode] = []
        self._unreviewed_cycles = 0

    def packet(self, offset: int) -> Packet:
        if offset not in self._packets:
            self._packets[offset] = self._isa.decode_packet(self.text, offset)
        return self._packets[offset]

    def entry(self, offset: int) -> Block:
        if offset not in self._entries:
            self._entries[offset] = self._block_for(Context(offset))
        return self._entries[offset]

    def follow(self, source: Block, exit: Exit, target: int) -> Block:
        """Translate where an exit leads, and link it so that native code finds its own way next time."""
        if exit.link is not None:
            block = self._block_for(exit.context)
            source.words[exit.link] = block.address
            return block
        context = exit.context
        if exit.computes == "jump":
            block = self._translate(context._replace(offset=target))
        else:
            block = self._translate(context._replace(loop=(context.offset, target)))
        block.words[control.CONTEXT_WORD] = self._context_number(exit)
        block.words[control.SIBLING_WORD] = int(self._table[target])
        self._table[target] = block.address
        return block

    def ran(self, cycles: int) -> None:
        """Note progress, and now and then fuse the blocks that have become hot."""
        self._unreviewed_cycles += cycles
        if self._unreviewed_cycles < _REVIEW_CYCLES:
            return
        self._unreviewed_cycles = 0
        if any(block.runs >= HOT_RUNS for block in self._unfused):
            self.fuse(HOT_RUNS // 2)  # those that will soon follow share the fixed cost

    def fuse(self, least_runs: int) -> None:
        hot = [block for block in self._unfused if block.runs >= least_runs]
        code, addresses = self.library.fuse([block.words for block in hot])
        self._fused_code.append(code)
        self._unfused = [block for block in self._unfused if block.runs < least_runs]
        for block, address in zip(hot, addresses, strict=True):
            block.words[0] = address

    def runs(self) -> dict[int, int]:
        return {address: block.runs for address, block in self.blocks.items()}

    def packet_counts(self, earlier_runs: dict[int, int]) -> dict[int, PacketCount]:
        """What has run since `runs` returned `earlier_runs`."""
        counts: dict[int, PacketCount] = {}
        for address, block in self.blocks.items():
            times = block.runs - earlier_runs.get(address, 0)
            for offset, cycles, slots in block.packets if times else ():
                so_far = counts.get(offset, PacketCount(0, 0, (0,) * len(Unit)))
                operations = list(so_far.operations)
                for slot in slots:
                    operations[slot.unit] += times
                counts[offset] = PacketCount(
                    so_far.runs + times, so_far.cycles + times * cycles, tuple(operations)
                )
        return dict(sorted(counts.items()))

    def _context_number(self, exit: Exit) -> int:
        return self._context_numbers.setdefault((exit.context, exit.computes), len(self._context_numbers))

    def _block_for(self, context: Context) -> Block:
        block = self._by_context.get(context)
        if block is None:
            block = self._by_context[context] = self._translate(context)
        return block

    def _translate(self, context: Context) -> Block:
        if len(self.blocks) >= MAX_BLOCKS:
            raise NotModelled(
                f"the kernel's code runs in more than {MAX_BLOCKS:,} different pipeline states",
                "Use fewer predicated packets while results are in flight.",
            )
        translation = Translator(
            context, self._isa.chip, self.packet, self.library, self._checks_hazards
        ).translate()
        words = translation.words
        stubs = {}
        for number, exit in enumerate(translation.exits, start=len(self.exits)):
            if exit.link is None:
                words[-2:] = self._context_number(exit), number
            else:
                stubs[exit.link] = len(words)
                words += (self.library[LEAVE.routine], number)
        block = Block(translation)
        for link, stub in stubs.items():
            block.words[link] = block.address + block.words.itemsize * stub
        self.exits += [(block, exit) for exit in translation.exits]
        self.blocks[block.address] = block
        self._unfused.append(block)
        return block


@lru_cache(maxsize=256)  # all of Intel's kernels for one chip
def program_for(text: bytes, chip: str, checks_hazards: bool) -> Program:
    return Program(text, chip, jit.this_host(), checks_hazards)
