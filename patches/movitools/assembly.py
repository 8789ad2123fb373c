"""MoviTools' assembly syntax, translated a line for a line into blobkit's.

The syntax is that of moviCompile 00.114.11's listings; wiki/movitools.md says what has been seen in them.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress

from blobkit._base.errors import CompileError, InputError, warn
from blobkit.formats.chips import DEFAULT_CHIP, core_of
from blobkit.formats.kernels.kernel import Kernel
from blobkit.formats.shave.assembler import NAME, assemble, is_label
from blobkit.formats.shave.flow import DELAYED_BRANCHES
from blobkit.formats.shave.forms import Field, Form, Unit
from blobkit.formats.shave.isa import instruction_set

_CONDITIONS = {"EQ": 1, "GT": 2, "GTE": 3, "LT": 4, "LTE": 5, "O": 7, "UO": 8, "NEQ": 14}
_UNORDERED = _CONDITIONS["UO"]
_FLOAT_SELECTORS = {0.5: 0, 1: 1, 2: 2, 3: 3, 10: 8, 128: 9, 255: 10}
_NEGATED = 16  # added to a selector
_ACCUMULATORS = {"V_ACC0": "0", "V_ACC1": "1", "S_ACC0": "0", "S_ACC1": "1"}
_DATA = {".byte": ".byte", ".short": ".half", ".int": ".word", ".long": ".word"}
_IGNORED = (".nowarn", ".nowarnend", ".file", ".version", ".type", ".globl", ".weak", ".ident")

# None of these is valid in blobkit's own syntax.
_TELLING_LINE = re.compile(
    rf"^[ \t]*(?:\|\||\.(?:code|nowarn)\b|PEU\.\w+[ \t]+(?:{'|'.join(_CONDITIONS)})\b(?![\w.$]))",
    re.MULTILINE,
)
_COMMENT = re.compile(r'"[^"\n]*"|/\*.*?(?:\*/|\Z)|(?://|;)[^\n]*', re.DOTALL)
_FUNCTION = re.compile(rf"^[ \t]*\.type[ \t]+({NAME})[ \t]*,[ \t]*@function", re.MULTILINE | re.ASCII)
_LABEL = re.compile(rf"\s*({NAME}):", re.ASCII)
_REGISTER = re.compile(r"([iv])\d+(?:\.(\d+))?", re.IGNORECASE)
_TYPE = r"[IUFB](?:4|8|16|32)"
_REPLICATION = re.compile(r"(CP|LD[XI]?)\.(\d{1,3})\.(8|16|32|64)\.R")
_CONVERSION = re.compile(rf"(CP|LD[XI]?|ST[XI]?)\.(\d{{1,3}})\.({_TYPE})\.({_TYPE})(S?)")
# Their operands can be ordered in several ways, and no listing that was read has them.
_UNSEEN_ORDER = re.compile(r"CLAMPAB|VD?ILV|ALIGNVEC|FEXTU|FINS|RP[IL]|CPIT|CPTI|CPX|CMASK|LUTW")


def assemble_any(text: str, name: str, chip: str | None) -> Kernel:
    """Text in blobkit's syntax or in MoviTools'. Without `chip`, that of its `.chip` line or the default."""
    bare = _COMMENT.sub(lambda found: "\n" * found[0].count("\n") or " ", text)
    if not _TELLING_LINE.search(bare):
        return assemble(text, name, chip or DEFAULT_CHIP)
    if chip is None:
        raise InputError(
            "MoviTools' listings do not name their chip, and the chips' latencies differ",
            "Say which it was compiled for, with --chip.",
            file=name,
        )
    translator = _Translator(chip, set(_FUNCTION.findall(bare)))
    for number, line in enumerate(bare.split("\n"), start=1):
        try:
            translator.read(line)
        except InputError as error:
            raise CompileError(error.cause, error.advice, file=f"{name}:{number}") from None
    if translator.doubtful:
        doubtful = ", ".join(sorted(translator.doubtful))
        warn(
            [f"{name}: the operands of {doubtful} are taken in blobkit's order, which may not be MoviTools'"]
        )
    return assemble("\n".join([*translator.code, ".data", *translator.data]), name, chip)


class _Translator:
    def __init__(self, chip: str, functions: set[str]) -> None:
        self.isa = instruction_set(chip)
        self.core = core_of(chip)
        self.functions = functions
        self.code: list[str] = []  # a line for each that was read
        self.data: list[str] = []
        self.doubtful: set[str] = set()
        self.section = self.code
        self.open_packet: int | None = None  # the line that `||` continues
        self.has_ended = False

    def read(self, line: str) -> None:
        self.code.append("")
        if self.has_ended:
            return
        if self.section is self.data:
            self.data.append("")
        while label := _LABEL.match(line):
            line = line[label.end() :]
            self._label(label[1], is_alone=not line.strip())
        line = line.strip()
        if line.startswith("||"):
            if self.open_packet is None:
                raise InputError("|| continues no packet", "Put an operation on the line before it.")
            self.code[self.open_packet] += f" || {self._packet(line[2:])}"
        elif line.startswith("."):
            self.open_packet = None
            self._directive(*line.replace(",", " ").split())
        elif line:
            if self.section is self.data:
                raise InputError("there is an operation in a data section", "Put `.code .text` before it.")
            self.code[-1] += self._packet(line)
            self.open_packet = len(self.code) - 1

    def _label(self, name: str, is_alone: bool) -> None:
        self.open_packet = None
        is_function = name in self.functions and is_alone and self.section is self.code
        self.section[-1] += f".function {name}" if is_function else f"{name}: "

    def _directive(self, directive: str, *words: str) -> None:
        if directive in (".code", ".data"):
            self.section = self.code if directive == ".code" else self.data
        elif directive == ".end":
            self.has_ended = True
        elif directive == ".size":
            if words and words[0] in self.functions:
                self.code[-1] += ".end"
        elif directive == ".align" or directive in _DATA:
            self.section[-1] += " ".join([_DATA.get(directive, directive), *words])
        elif directive not in _IGNORED:
            raise InputError(
                f"blobkit does not know MoviTools' directive {directive}", "Give the linked ELF instead."
            )

    def _packet(self, text: str) -> str:
        return " || ".join(self._slot(*part.replace(",", " ").split()) for part in text.split("||"))

    def _slot(self, operation: str = "", *operands: str) -> str:
        if not operation:
            raise InputError("there is no operation beside ||")
        if operation.upper() == "NOP" and not operands:  # moviAsm encodes it unlike `NOP 1`
            return "EMPTY"
        unit_name, _, spelled = operation.upper().partition(".")
        if unit_name not in Unit.__members__:  # NOP, or a mistake that the assembler explains
            return " ".join([operation, *operands])
        if unit_name == "BRU" and spelled in DELAYED_BRANCHES:  # the assembler adds the delay byte
            return " ".join([operation, *operands])
        name, words = self._in_our_terms(Unit[unit_name], spelled, list(operands))
        forms = self.isa.forms_named(Unit[unit_name], name)
        attempts = (_fitted(form, words, is_exact) for is_exact in (True, False) for form in forms)
        fitted = next(filter(None, attempts), None)
        if fitted is None and (operands or not forms):
            raise InputError(
                f"blobkit knows no encoding of {' '.join([operation, *operands])} on NPU{self.isa.chip}",
                "Its tables hold only the forms that were seen in real code. Give the linked ELF instead.",
            )
        if _UNSEEN_ORDER.match(name):
            self.doubtful.add(operation)
        return " ".join([f"{unit_name}.{name}", *(fitted or ())])

    def _in_our_terms(self, unit: Unit, name: str, words: list[str]) -> tuple[str, list[str]]:
        words = [_ACCUMULATORS.get(word.upper(), word) for word in words]
        is_vector = bool(words) and words[0][0] in "vV"
        if name in ("LDIL", "LDIH") and len(words) == 2:
            words[1] = _half(name, words[1])
        elif unit in (Unit.SAU, Unit.VAU) and re.fullmatch(r"(ADD|SUB|MUL)\.F(16|32)", name) and words:
            words[-1] = _float_operand(words[-1])
        elif replication := _REPLICATION.fullmatch(name):
            kind, width, element = replication.groups()
            if int(width) == self._register_bits(is_vector):
                name = f"SPLAT.U{element}.U{element}" if kind == "CP" else f"LDC{kind[2:]}.{element}.R"
        elif conversion := _CONVERSION.fullmatch(name):
            name = self._conversion(conversion, is_vector) or name
        elif name in ("LDO.64", "STO.64") and is_vector and not self.core.is_wide:
            words[0], _, element = words[0].partition(".")
            name += {"0": ".L", "1": ".H"}.get(element, "")
        return name.replace("LUTR.", "LUT."), words

    def _register_bits(self, is_vector: bool) -> int:
        return 8 * self.core.vector_bytes if is_vector else 32

    def _conversion(self, spelled: re.Match[str], is_vector: bool) -> str | None:
        """The number in MoviTools' name is the width of the result; `s` means that it saturates."""
        kind, width, source, result, saturates = spelled.groups()
        source_bits = int(source[1:])
        result_bits = int(result[1:])
        lanes = int(width) // result_bits
        may_overflow = result[0] in "IU" and (source[0] == "F" or source_bits > result_bits)
        if kind == "CP":
            return f"CV{lanes}.{source}.{result}{'.WRAP' if may_overflow and not saturates else ''}"
        in_register = result_bits if kind.startswith("LD") else source_bits
        if lanes * in_register != self._register_bits(is_vector):
            return None
        if kind.startswith("LD"):
            return f"LDC{kind[2:]}.{source}.{result}"
        return f"STC{kind[2:]}.{result}.{source}{'.SAT' if saturates else ''}"


def _half(name: str, word: str) -> str:
    """`LDIL` and `LDIH` take their half of a label or of a wide number."""
    if is_label(re.split("[+-]", word)[0]):
        return f"{'lo' if name == 'LDIL' else 'hi'}({word})"
    with suppress(ValueError):
        value = int(word, 0)
        if not 0 <= value <= 0xFFFF and -(1 << 31) <= value < 1 << 32:
            high, low = divmod(value % (1 << 32), 1 << 16)
            return hex(low if name == "LDIL" else high)
    return word


def _float_operand(word: str) -> str:
    if _REGISTER.fullmatch(word):
        return word
    with suppress(ValueError, KeyError):
        selector = _FLOAT_SELECTORS[abs(float(word))]
        return str(selector + _NEGATED if word.startswith("-") else selector)
    known = ", ".join(map(str, _FLOAT_SELECTORS))
    raise InputError(
        f"{word} is not a float that an operation can hold", f"Those are {known}, with either sign."
    )


def _fitted(form: Form, words: Sequence[str], is_exact: bool) -> list[str] | None:
    if len(words) != len(form.fields):
        return None
    fitted = [_operand(form, field, word, is_exact) for field, word in zip(form.fields, words, strict=True)]
    return None if None in fitted else [word for word in fitted if word]


def _operand(form: Form, field: Field, word: str, is_exact: bool) -> str | None:
    """The word as this field takes it. The syntaxes differ on where element 0 is spelled out."""
    register = _REGISTER.fullmatch(word)
    if register is None:
        if form.unit == Unit.PEU and word.upper() in _CONDITIONS:
            return _condition(_CONDITIONS[word.upper()], field)
        return word if field.kind in "#s" else None
    if register[1].lower() != field.kind:
        return None
    if (register[2] is not None) == bool(field.element_width):
        return word
    if is_exact or register[2] not in (None, "0"):
        return None
    return f"{word}.0" if field.element_width else word.removesuffix(".0")


def _condition(mask: int, field: Field) -> str:
    """A field of three bits has none for "unordered", and stands for that alone with 0."""
    return str(mask if mask < 1 << field.width else mask - _UNORDERED)
