"""Compile C text and run it in the emulator or as the host build, or give one pass a few lines of IR."""

from textwrap import dedent

import numpy as np

from blobkit._base.clang import CSource
from blobkit.formats.shave.flow import code_packets
from blobkit.formats.shave.hazards import check_hazards
from blobkit.formats.shave.isa import instruction_set
from blobkit.oracle.host import build_host_kernel
from blobkit.oracle.shave.core import ShaveCore
from blobkit.oracle.staging import stage
from blobkit.patches.cc import compile_c
from blobkit.patches.cc.back.liveness import coalesce, remove_dead_code
from blobkit.patches.cc.front.program import Program
from blobkit.patches.cc.ir.printer import format_function
from blobkit.patches.cc.ir.verifier import verify
from blobkit.patches.cc.select.selection import select_instructions

PRELUDE = "#include <blobkit/kernel.h>\n#include <stdint.h>\n"


def assert_keeps_to_the_evidence(kernel):
    """No hazard on any path, each compare next to its branch, and only forms that Intel's kernels pin."""
    chip = kernel.notes.chip
    assert check_hazards(kernel, chip, flag_reach=1) == []
    slots = (slot for packet in code_packets(kernel, instruction_set(chip)) for slot in packet.slots)
    assert {str(slot) for slot in slots if not slot.form or slot.form.is_guess} == set()


def compiled(text, optimization="2", **options):
    source = CSource(PRELUDE + '#line 1 "kernel.c"\n' + text)
    compilation = compile_c(source, optimization=optimization, verify=True, **options)
    assert_keeps_to_the_evidence(compilation.kernel)
    return compilation


def emulate(kernel, inputs, output, skew=0):
    """The output array and the cycles spent."""
    staged = stage(inputs, [output], skew=skew)
    cycles = ShaveCore(staged.memory).run(kernel, staged.call, 50_000_000).cycles
    return staged.outputs[0].copy(), cycles


def on_host(text, inputs, output):
    staged = stage(inputs, [output])
    build_host_kernel(CSource(PRELUDE + text)).run(staged.memory, staged.call)
    return staged.outputs[0].copy()


def elementwise(c_type, statement, out_type=None, declarations=""):
    """A kernel that runs `statement` for each `i`, with inputs `a` and `b` and output `y`."""
    return f"""{declarations}
        BLOBKIT_KERNEL(args) {{
            const {c_type} *a = bk_data(args, 0), *b = bk_data(args, 1);
            {out_type or c_type} *y = bk_data(args, 2);
            for (unsigned i = 0, n = bk_count(args, 2); i < n; i++) {{ {statement} }}
        }}"""


def random_words(count, seed=0):
    """Random 32-bit patterns, a third of them at the edges where carries and signs change."""
    rng = np.random.default_rng(seed)
    edges = np.array([0, 1, 2, 31, 32, 0x7F, 0x80, 0xFFFF, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF], np.uint32)
    words = rng.integers(0, 1 << 32, count, dtype=np.uint32)
    return np.where(rng.random(count) < 1 / 3, rng.choice(edges, count), words)


def read_ir(llvm_text):
    """The function @f of some LLVM text, and its program."""
    program = Program(dedent(llvm_text).lstrip() + "\n")
    function = program.read("f", None)
    verify(function, after="reading")
    return function, program


def lines_of(function):
    """The function's body as text, once it has passed the verifier."""
    verify(function, after="the pass under test")
    return [line.strip() for line in format_function(function).splitlines()[1:]]


def selected(function, target):
    machine_function = select_instructions(function, target, pool=None, hoist=True)
    remove_dead_code(machine_function)
    coalesce(machine_function)
    return machine_function


SQUARING_LOOP = """
    define void @f(ptr %p, i32 %n) {
    entry:
      br label %loop
    loop:
      %i = phi i32 [ 0, %entry ], [ %next, %loop ]
      %at = getelementptr float, ptr %p, i32 %i
      %x = load float, ptr %at, align 4
      %y = fmul float %x, %x
      store float %y, ptr %at, align 4
      %next = add i32 %i, 1
      %more = icmp ult i32 %next, %n
      br i1 %more, label %loop, label %done
    done:
      ret void
    }"""
