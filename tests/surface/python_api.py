"""Names, signatures and members as lines. No line tells which module defines a name."""

import ast
import dataclasses
import enum
import inspect
import re
import sys
import textwrap
import typing
from functools import cache, cached_property
from importlib import import_module

PACKAGES = ("blobkit", "blobkit.probes")
# Built C libraries call the first. The wiki of the first release shows the others.
OTHER_NAMES = (
    "blobkit.capi.server.main",
    "blobkit._base.clang.CSource",
    "blobkit.intel.offline.compile_ir",
    "blobkit.oracle.host.build_host_kernel",
    "blobkit.cli.main",  # installed scripts call it
    "blobkit.Abs",  # stands for every factory of an operation
    "blobkit.__version__",
)
_OPERATORS = "add sub mul truediv matmul radd rsub rmul rtruediv rmatmul neg"
_PROTOCOLS = "array bool bytes call contains enter exit fspath getitem iter len setitem"
_SPECIAL_METHODS = {f"__{name}__" for name in f"{_OPERATORS} {_PROTOCOLS}".split()}
# Some members hold these, for blobkit's own use. The member is recorded, but not what is inside.
_WORKING_PARTS = {"ActTask", "Kernel", "Settings", "Tools"}
# A class that was recorded before it was exported may be renamed. Map its new name to the recorded one.
_FIRST_NAMES = {}
_PLUMBING_BASES = {"object", "ABC", "Generic", "Protocol", "ReprEnum"}


def public_names():
    paths = [f"{package}.{name}" for package in PACKAGES for name in import_module(package).__all__]
    found = {}
    for path in (*paths, *OTHER_NAMES):
        module, _, name = path.rpartition(".")
        found[path] = getattr(import_module(module), name)
    return found


def describe(names):
    """The lines for objects by their public paths, and for the classes that they return."""
    exported = {value for value in names.values() if inspect.isclass(value)}
    for path, value in names.items():
        if _is_ours(value):
            name = path.rpartition(".")[2]
            yield f"{path}: class"
            yield from _class_lines(name, value, exported)
            yield from _constructor_lines(name, value)
        elif inspect.isroutine(value):
            yield f"{path}: function"
            yield from _signature_lines(path, _parameters(value))
        else:
            yield f"{path}: value"
            if typing.get_origin(value) is typing.Literal:
                yield from (f"{path}: may be {choice!r}" for choice in typing.get_args(value))
    for cls in returned_classes(names):
        yield from _class_lines(_FIRST_NAMES.get(cls.__name__, cls.__name__), cls, exported)


def returned_classes(names):
    """What public functions and members give, and the records inside those records."""
    found = set()
    for value in names.values():
        if _is_ours(value):
            found |= _classes_of_members(value) | _classes_of_fields(value)
        elif inspect.isroutine(value):
            found |= _classes_returned_by(value)
    waiting = list(found)
    while waiting:
        inner = _classes_of_fields(waiting.pop()) - found
        found |= inner
        waiting += inner
    return found


def _is_ours(value):
    is_class = inspect.isclass(value) and typing.get_origin(value) is None
    return is_class and value.__module__.partition(".")[0] in ("blobkit", "tests")


def _is_public(name):
    return not name.startswith("_") or name in _SPECIAL_METHODS


def _own_bases(cls):
    return [base for base in cls.__mro__ if _is_ours(base)]


def _members(cls):
    """What our own code defines. The rest comes with a base, and differs between versions of Python."""
    inherited_last = reversed(_own_bases(cls))
    return {name: value for base in inherited_last for name, value in vars(base).items() if _is_public(name)}


def _class_lines(name, cls, exported):
    for base in cls.__mro__[1:]:
        if base in exported or not (_is_ours(base) or base.__name__ in _PLUMBING_BASES):
            yield f"{name}: is a {base.__name__}"
    if issubclass(cls, enum.Enum):
        yield from (f"{name}.{key}: is {one.value!r}" for key, one in cls.__members__.items())
        return
    if issubclass(cls, tuple):
        yield from (f"{name}: item {at} is {field}" for at, field in enumerate(cls._fields))
    for member, value in {**dict.fromkeys(_instance_attributes(cls)), **_members(cls)}.items():
        if isinstance(value, staticmethod | classmethod):
            yield f"{name}.{member}: method of the class"
            yield from _signature_lines(f"{name}.{member}", _parameters(getattr(cls, member)))
        elif member in _SPECIAL_METHODS:  # Python passes their arguments, whatever they are called
            yield f"{name}.{member}: method"
        elif inspect.isfunction(value):
            yield f"{name}.{member}: method"
            yield from _signature_lines(f"{name}.{member}", _parameters(value)[1:])
        else:  # a field may become a property, or the reverse
            yield f"{name}.{member}: attribute"


def _instance_attributes(cls):
    for base in _own_bases(cls):
        yield from filter(_is_public, inspect.get_annotations(base))
        for method in map(inspect.unwrap, filter(inspect.isfunction, vars(base).values())):
            # Dataclasses and named tuples generate some, with no source.
            if method.__code__.co_filename == inspect.getfile(base):
                yield from filter(_is_public, _assigned_to_self(method))


def _assigned_to_self(method):
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(method)))):
        is_assigned = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if is_assigned and getattr(node.value, "id", None) == "self":
            yield node.attr


def _constructor_lines(name, cls):
    if issubclass(cls, enum.Enum):
        return
    for base in _own_bases(cls):
        if constructor := vars(base).get("__init__") or vars(base).get("__new__"):
            yield from _signature_lines(name, _parameters(getattr(constructor, "__func__", constructor))[1:])
            return


def _parameters(function):
    return list(inspect.signature(function).parameters.values())


def _signature_lines(name, parameters):
    required = []
    for position, parameter in enumerate(parameters):
        if parameter.kind == parameter.VAR_KEYWORD:
            yield f"{name}(**): any keyword"
            continue
        if parameter.kind == parameter.VAR_POSITIONAL:
            yield f"{name}(*): from position {position}"
            continue
        place = {
            parameter.POSITIONAL_ONLY: f"position {position} only",
            parameter.POSITIONAL_OR_KEYWORD: f"position {position}",
            parameter.KEYWORD_ONLY: "keyword",
        }[parameter.kind]
        if parameter.default is parameter.empty:
            required.append(parameter.name)
            yield f"{name}({parameter.name}): {place}"
        else:
            yield f"{name}({parameter.name}): {place}, default {spell(parameter.default)}"
    yield f"{name}(): requires {', '.join(sorted(required)) or 'nothing'}"


def spell(value):
    """A default value, with no address, module or order of hashes in it."""
    if value is None or isinstance(value, bool | int | float | str | bytes):
        return ascii(value)
    if isinstance(value, tuple | list):
        return f"({', '.join(map(spell, value))})"
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(spell, value)))}}}"
    if isinstance(value, typing.Mapping):
        return f"{{{', '.join(f'{spell(key)}: {spell(item)}' for key, item in value.items())}}}"
    if dataclasses.is_dataclass(value):
        return f"<{type(value).__name__}>"
    return getattr(value, "__name__", "<object>")


def _classes_of_members(cls):
    found = set()
    if inspect.isfunction(cls.__init__):  # an argument that is kept under its own name
        hints = inspect.get_annotations(cls.__init__)
        for name in hints.keys() & set(_instance_attributes(cls)):
            found |= _classes_named(hints[name], cls.__module__)
    for member in _members(cls).values():
        if isinstance(member, property):
            member = member.fget
        elif isinstance(member, cached_property):
            member = member.func
        found |= _classes_returned_by(getattr(member, "__func__", member))
    return found


def _classes_of_fields(cls):
    found = set()
    for base in _own_bases(cls):
        for name, annotation in inspect.get_annotations(base).items():
            if _is_public(name):
                found |= _classes_named(annotation, base.__module__)
    return found


def _classes_returned_by(function):
    if not inspect.isfunction(function):
        return set()
    return _classes_named(inspect.get_annotations(function).get("return", ""), function.__module__)


def _classes_named(annotation, module):
    named = (_look_up(word, module) for word in re.findall(r"\b[A-Z]\w+", str(annotation)))
    return {cls for cls in named if _is_ours(cls) and cls.__name__ not in _WORKING_PARTS}


def _look_up(name, module):
    """typing.get_type_hints cannot see what is imported under TYPE_CHECKING."""
    if name in vars(sys.modules[module]):
        return vars(sys.modules[module])[name]
    home, original = _imports(module).get(name, (None, None))
    return home and getattr(import_module(home), original)


@cache
def _imports(module):
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    statements = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    return {one.asname or one.name: (node.module, one.name) for node in statements for one in node.names}
