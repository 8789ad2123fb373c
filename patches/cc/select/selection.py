"""Instruction selection: one function from SSA form to machine code on virtual registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.flow import Flow, Loop
from blobkit.patches.cc.ir.ssa import Aggregate, Block, Const, Function, Inst, Symbol, Type, Value, made_by
from blobkit.patches.cc.select import memory, scalars, shapes, vectors
from blobkit.patches.cc.select.builder import Builder, Logic, Piece, StackAddress, negate
from blobkit.patches.cc.select.memory import Place
from blobkit.patches.cc.select.shapes import files_of
from blobkit.patches.cc.target import machine
from blobkit.patches.cc.target.description import Target
from blobkit.patches.cc.target.machine import Access, Instr, Lane, MachineBlock, MachineFunction, Register

Pieces = list[Piece]
_MOST_BLOCKS_TO_HOIST_FROM = 12


def select_instructions(
    function: Function, target: Target, pool: Callable[[bytes], Symbol], hoist: bool
) -> MachineFunction:
    """`pool` gives the address of a constant. With `hoist`, invariants are computed before their loop."""
    return _Selector(function, target, pool).run(hoist)


def _in_registers(files: str, available: dict[str, tuple[Register, ...]]) -> list[Register | None]:
    """The calling convention's register for each piece, or None once they run out."""
    pending = {file: iter(registers) for file, registers in available.items()}
    return [next(pending[file], None) for file in files]


def _split_address(address: Value) -> tuple[Value, int]:
    offset = 0
    while (inst := made_by(address, "add")) and isinstance(inst.args[1], Const):
        address = inst.args[0]
        offset = ssa.signed(offset + inst.args[1].bits)
    return address, offset


class _Selector:
    def __init__(self, function: Function, target: Target, pool: Callable[[bytes], Symbol]) -> None:
        self.function = function
        self.target = target
        self.flow = Flow(function.blocks[0])
        self.blocks = {block: MachineBlock(hints=block.hints, twin=block.twin) for block in self.flow.order}
        self.fixed_allocas = {
            inst
            for block in function.blocks
            for inst in block.insts
            if inst.op == "alloca" and isinstance(inst.args[0], Const)
            if block is function.blocks[0] or "fixed" in inst.flags
        }
        grows = any(
            inst.op == "alloca" and inst not in self.fixed_allocas for inst in function.instructions()
        )
        self.result = MachineFunction(
            function.name, list(self.blocks.values()), function.where, grows_stack=grows
        )
        self.b = Builder(self.result, target, pool)
        self.values: dict[Inst, Pieces] = {}
        self.phi_inputs: dict[Inst, list[Register]] = {}
        self.variadic_arguments: Pieces = []
        self.current = function.blocks[0]

    def run(self, hoist: bool) -> MachineFunction:
        b = self.b
        b.block = self.result.blocks[0]
        b.where = self.function.where
        self._receive_arguments()
        preheaders: dict[Block, MachineBlock | None] = {}
        for loop in self.flow.loops if hoist else ():
            preheaders |= dict.fromkeys(loop.blocks, self._preheader(loop))
        for block in self.flow.order:
            self.current = block
            b.block = self.blocks[block]
            b.preheader = preheaders.get(block)
            for inst in self.current.insts:
                b.where = inst.where or b.where
                handler = _HANDLERS.get(inst.op, _Selector._arithmetic)
                self.values[inst] = handler(self, inst) or []
        self.result.blocks = Flow(self.result.blocks[0]).order
        return self.result

    def _preheader(self, loop: Loop[Block]) -> MachineBlock | None:
        """Where a loop's invariants go, unless holding them in registers would only cause spills."""
        entrances = self.flow.entrances(loop)
        if loop.children or len(entrances) != 1 or len(loop.blocks) > _MOST_BLOCKS_TO_HOIST_FROM:
            return None
        calls = any(inst.op == "call" for block in loop.blocks for inst in block.insts)
        return None if calls else self.blocks[entrances[0]]

    def pieces(self, value: Value) -> Pieces:
        if isinstance(value, Inst):
            return self.values[value]
        if isinstance(value, Aggregate):
            return shapes.pack(self.b, value.type, [self.pieces(element) for element in value.elements])
        if isinstance(value, Symbol):
            return [value]
        return (
            [None] * len(files_of(self.target, value.type))
            if value.undefined
            else shapes.constant(self.b, value.type, value.bits)
        )

    def plain_pieces(self, value: Value) -> Pieces:
        return shapes.without_mask(self.b, value.type, self.pieces(value))

    def _members(self, value: Value) -> list[Pieces]:
        return shapes.split(self.b, value.type, self.pieces(value))

    def _arithmetic(self, inst: Inst) -> Pieces:
        args = [self.pieces(arg) for arg in inst.args]
        if inst.type.kind == "vector":
            return vectors.lower(self.b, inst, args)
        if inst.op == "select" and inst.type.members:
            triples = zip(args[1], args[2], files_of(self.target, inst.type), strict=True)
            return [self.b.select(self.b.condition(args[0][0]), *triple) for triple in triples]
        if not args or inst.type == ssa.VOID or inst.args[0].type.members:
            raise ssa.unsupported(inst)
        return scalars.lower(self.b, inst, inst.args[0].type, args)

    def _bitcast(self, inst: Inst) -> Pieces:
        return shapes.bitcast(self.b, self.pieces(inst.args[0]), inst.args[0].type, inst.type)

    def _build(self, inst: Inst) -> Pieces:
        return shapes.pack(self.b, inst.type, [self.pieces(arg) for arg in inst.args])

    def _add_lanes(self, inst: Inst) -> Pieces:
        """Of a vector of 128 bits."""
        register = self.b.register(self.pieces(inst.args[0])[0], "v")
        source = Lane(register, 0) if self.target.core.is_wide else register
        return [self.b.compute("i", f"SAU.SUMX.F{inst.type.bits}", source)]

    def _shuffle(self, inst: Inst) -> Pieces:
        source = inst.args[0]
        if run := shapes.slice_of(self.b, source.type, self.pieces(source), inst.detail):
            return run
        lanes = self._members(inst.args[0]) + self._members(inst.args[1])
        return shapes.pack(self.b, inst.type, [lanes[index] for index in inst.detail])

    def _path(self, inst: Inst) -> Sequence[int]:
        index = inst.args[-1]
        if inst.op.endswith("element") and isinstance(index, Const):
            return [index.bits % inst.args[0].type.length]
        return tuple(inst.detail)

    def _extract(self, inst: Inst) -> Pieces:
        type_ = inst.args[0].type
        pieces = self.pieces(inst.args[0])
        for index in self._path(inst):
            pieces = shapes.split(self.b, type_, pieces)[index]
            type_ = type_.member(index)
        return pieces

    def _insert(self, inst: Inst) -> Pieces:
        def replaced(type_: Type, pieces: Pieces, path: Sequence[int]) -> Pieces:
            if not path:
                return self.plain_pieces(inst.args[1])
            members = shapes.split(self.b, type_, pieces)
            members[path[0]] = replaced(type_.member(path[0]), members[path[0]], path[1:])
            return shapes.pack(self.b, type_, members)

        return replaced(inst.type, self.pieces(inst.args[0]), self._path(inst))

    def _place(self, inst: Inst, address: Value) -> Place:
        base, offset = _split_address(address)
        root = ssa.root_of(base)
        access: Access | None = Access(False, base, offset, 0, made_by(root, "alloca"), ssa.group_of(inst))
        if "volatile" in inst.flags:
            access = machine.BARRIER
        elif isinstance(root, Symbol) or "constant" in inst.flags:
            access = None
        return Place(self.pieces(base)[0], offset, access)

    def _load(self, inst: Inst) -> Pieces:
        return memory.load(self.b, self._place(inst, inst.args[0]), inst.type)

    def _load_bytes(self, inst: Inst) -> Pieces:
        return memory.load_bytes_as_halves(self.b, self._place(inst, inst.args[0]), inst.type)

    def _store(self, inst: Inst) -> None:
        value, address = inst.args
        memory.store(self.b, self._place(inst, address), value.type, self.pieces(value))

    def _alloca(self, inst: Inst) -> Pieces:
        b = self.b
        size = inst.args[0]
        alignment = max(inst.detail, 4)
        if inst not in self.fixed_allocas:
            top = b.alu("SUB", self._read_stack_pointer(inst)[0], self.pieces(size)[0])
            address = b.alu("AND", top, -max(alignment, machine.STACK_ALIGNMENT))
            self._set_stack_pointer(address)
            return [address]
        assert isinstance(size, Const)
        if alignment <= machine.STACK_ALIGNMENT:
            return [StackAddress(self.result.reserve(size.bits, alignment))]
        slack = alignment - machine.STACK_ALIGNMENT
        return [b.alu("AND", StackAddress(self.result.reserve(size.bits + slack) + slack), -alignment)]

    def _read_stack_pointer(self, inst: Inst) -> Pieces:
        return [self._receive(machine.STACK)]

    def _restore_stack_pointer(self, inst: Inst) -> None:
        self._set_stack_pointer(self.pieces(inst.args[0])[0])

    def _set_stack_pointer(self, address: Piece) -> None:
        self.b.emit(
            Instr(self.target.copy(machine.STACK, self.b.register(address)).ops, access=machine.BARRIER)
        )

    def _receive(self, fixed: Register) -> Register:
        register = self.b.new(fixed.file)
        self.b.emit(self.target.copy(register, fixed))
        return register

    def _receive_arguments(self) -> None:
        files = "".join(files_of(self.target, parameter.type) for parameter in self.function.parameters)
        homes = _in_registers(files, machine.ARGUMENTS)
        pieces: Pieces = [home and self._receive(home) for home in homes]
        if self.function.variadic:
            self.variadic_arguments = [self._receive(machine.VARIADIC_ARGUMENTS)]
        if None in homes:
            place = Place(self._receive(machine.EXTRA_ARGUMENTS), 0, Access(False))
            for index in (index for index, home in enumerate(homes) if home is None):
                pieces[index] = memory.load(self.b, place, shapes.register_type(self.target, files[index]))[0]
                place = place.after(4 if files[index] == "i" else self.target.vector_bytes)
        rest = iter(pieces)
        for parameter in self.function.parameters:
            self.values[parameter] = [next(rest) for _ in files_of(self.target, parameter.type)]

    def _pass_in_memory(self, values: Sequence[tuple[Type, Pieces]], aligned: bool) -> StackAddress:
        start = self.result.reserve(0)
        for type_, pieces in values:
            alignment = max(ssa.alignment_of(type_), 4) if aligned else 4
            offset = self.result.reserve(ssa.size_of(type_), alignment)
            memory.store(self.b, Place(StackAddress(offset), 0, machine.BARRIER), type_, pieces)
        return StackAddress(start)

    def _call(self, inst: Inst) -> Pieces:
        b = self.b
        callee, *args = inst.args
        fixed = args[: inst.detail]
        files = "".join(files_of(self.target, arg.type) for arg in fixed)
        pieces = [piece for arg in fixed for piece in self.plain_pieces(arg)]
        homes = _in_registers(files, machine.ARGUMENTS)
        moves = {home: piece for home, piece in zip(homes, pieces, strict=True) if home}
        extra = [
            (shapes.register_type(self.target, files[k]), [pieces[k]])
            for k, home in enumerate(homes)
            if not home
        ]
        if extra:
            moves[machine.EXTRA_ARGUMENTS] = self._pass_in_memory(extra, aligned=False)
        if inst.detail is not None:
            rest = [(arg.type, self.pieces(arg)) for arg in args[inst.detail :]]
            moves[machine.VARIADIC_ARGUMENTS] = self._pass_in_memory(rest, aligned=True)
        moves[machine.LINK] = self.pieces(callee)[0]
        self._fill(moves)
        results = self._result_registers(inst, inst.type)
        ops = [machine.reading(*moves), *map(machine.writing, results)]
        b.emit(Instr(ops, callee=callee.name if isinstance(callee, Symbol) else ""))
        return [self._receive(register) for register in results]

    def _fill(self, moves: dict[Register, Piece]) -> None:
        b = self.b
        ready = [x if isinstance(x, int | Symbol) else b.register(x, to.file) for to, x in moves.items()]
        for to, piece in zip(moves, ready, strict=True):
            b.move(to, piece)

    def _result_registers(self, inst: Inst, type_: Type) -> list[Register]:
        homes = _in_registers(files_of(self.target, type_), machine.RESULTS)
        if None in homes:
            raise ssa.refusal(inst.where, "a function's result is too large", "Return it through a pointer.")
        return [home for home in homes if home]

    def _start_variadic(self, inst: Inst) -> None:
        memory.store(self.b, self._place(inst, inst.args[0]), ssa.I32, self.variadic_arguments)

    def _inputs_of(self, phi: Inst) -> list[Register]:
        if phi not in self.phi_inputs:
            self.phi_inputs[phi] = [Register(file) for file in files_of(self.target, phi.type)]
        return self.phi_inputs[phi]

    def _phi(self, inst: Inst) -> Pieces:
        return [self._receive(register) for register in self._inputs_of(inst)]

    def _feed_phis(self, successor: Block) -> dict[Register, Register]:
        """Returns where each register was copied to."""
        moves: dict[Register, Piece] = {}
        for phi in successor.phis:
            moves |= zip(
                self._inputs_of(phi), self.plain_pieces(ssa.incoming(phi, self.current)), strict=True
            )
        self._fill(moves)
        return {piece: to for to, piece in moves.items() if isinstance(piece, Register)}

    def _branch(self, inst: Inst) -> None:
        b = self.b
        source = self.b.block
        source.exit.where = b.where
        if len(set(inst.blocks)) == 1:
            self._feed_phis(inst.blocks[0])
            source.successors = [self.blocks[inst.blocks[0]]]
            return
        condition = b.condition(self.pieces(inst.args[0])[0])
        targets = inst.blocks
        if isinstance(condition, Logic) and condition.op == "not":
            condition = negate(condition)
            targets = targets[::-1]
        compare = b.single_compare(condition)
        copies: dict[Register, Register] = {}
        loop = self.flow.loop_of.get(self.current)
        for successor in targets:
            source.successors.append(self.blocks[successor])
            if successor.phis and loop and successor not in loop.blocks:  # keep these copies out of the loop
                b.block = MachineBlock(successors=[self.blocks[successor]])
                source.successors[-1] = b.block
                self._feed_phis(successor)
                b.block = source
            else:
                copies |= self._feed_phis(successor)
        # Comparing the copy ends the original's life, so that the two can share a register.
        source.exit.ops = [self.target.op(compare.key, *compare.operands).renamed(copies)]
        source.condition = compare.condition
        source.invertible = compare.invertible
        if loop and len(loop.blocks) == 1:  # and so does using the copies after the loop
            self._continue_from_copies()

    def _continue_from_copies(self) -> None:
        for phi in self.current.phis:
            following = ssa.incoming(phi, self.current)
            if isinstance(following, Inst) and following in self.current.insts:
                self.values[following] = list(self._inputs_of(phi))

    def _return(self, inst: Inst) -> None:
        self.b.block.exit.where = self.b.where
        for value in inst.args:
            registers = self._result_registers(inst, value.type)
            self._fill(dict(zip(registers, self.plain_pieces(value), strict=True)))
            self.b.block.exit.ops = [machine.reading(*registers)]


_HANDLERS: dict[str, Callable[[_Selector, Inst], Pieces | None]] = {
    "bitcast": _Selector._bitcast,
    "build": _Selector._build,
    "add_lanes": _Selector._add_lanes,
    "shufflevector": _Selector._shuffle,
    "extractelement": _Selector._extract,
    "extractvalue": _Selector._extract,
    "insertelement": _Selector._insert,
    "insertvalue": _Selector._insert,
    "load": _Selector._load,
    "load_bytes": _Selector._load_bytes,
    "store": _Selector._store,
    "alloca": _Selector._alloca,
    "stacksave": _Selector._read_stack_pointer,
    "stackrestore": _Selector._restore_stack_pointer,
    "call": _Selector._call,
    "va_start": _Selector._start_variadic,
    "phi": _Selector._phi,
    "br": _Selector._branch,
    "ret": _Selector._return,
    "unreachable": _Selector._return,
}
