"""Ids that read like the call that made the scorer, and are the same in every process."""

import dis
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from operator import attrgetter
from types import CodeType, FunctionType
from typing import Any
from zlib import crc32

from evaltui.base.values import to_text

_MAX_ARGUMENT = 48
_ATOMS = (str, int, float)
_NAMING_OPERATIONS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL", "LOAD_CONST", "LOAD_SMALL_INT", "COMPARE_OP")


def call_id(name: str, *args: Any, **options: Any) -> str:
    """Such as `includes(thanks, ignore_case=False)`. Arguments and options that are None are left out."""
    parts = [_short(_describe(arg)) for arg in args if arg is not None]
    parts += [f"{key}={_short(_describe(value))}" for key, value in options.items() if value is not None]
    return f"{name}({', '.join(parts)})" if parts else name


def unless(default: Any, value: Any) -> Any:
    """The value of an option, or None if it is the default."""
    return None if value == default else value


def _short(text: str) -> str:
    if len(text) <= _MAX_ARGUMENT:
        return text
    head = re.sub(r"[\w+/=-]{12,}$", "", text[: _MAX_ARGUMENT - 10])  # the start of a key could not be masked
    return f"{head.rstrip()}…#{crc32(text.encode(errors='replace')):08x}"


def _describe(value: Any) -> str:
    if isinstance(value, str):
        return value if value and value.isprintable() and value == value.strip() else repr(value)
    if value is None or isinstance(value, _ATOMS):
        return str(value)
    if isinstance(value, re.Pattern):
        flags = "".join(flag.lower() for flag in "AIMSX" if value.flags & re.RegexFlag[flag])
        return _describe(f"(?{flags}){value.pattern}" if flags else value.pattern)
    if isinstance(value, Mapping):
        return "{" + ", ".join(sorted(f"{key}: {_member(each)}" for key, each in value.items())) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_member, value)) + "]"
    if isinstance(value, set | frozenset):
        return _describe(sorted(value, key=_describe))
    if isinstance(value, partial):
        return call_id(_describe(value.func), *value.args, **value.keywords)
    if isinstance(value, attrgetter):
        return repr(value).removeprefix("operator.")
    if isinstance(value, FunctionType) and value.__name__ == "<lambda>":
        return ".".join(["run", *_words(value.__code__, _captured(value))])
    if callable(value):
        return str(getattr(value, "__name__", type(value).__name__))
    return re.sub(r" at 0x[0-9a-fA-F]+", "", to_text(value))


def _member(value: Any) -> str:
    """Text that could be taken for a number or for two members is quoted."""
    return repr(value) if isinstance(value, str) and not value.isidentifier() else _describe(value)


def _captured(function: FunctionType) -> dict[str, Any]:
    """The plain values that tell apart lambdas made in a loop."""
    code = function.__code__
    values = dict(
        zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False)
    )
    values.update(function.__kwdefaults__ or {})
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        values[name] = name
        with suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return {name: value if isinstance(value, _ATOMS) else name for name, value in values.items()}


def _words(code: CodeType, captured: dict[str, Any]) -> Iterator[str]:
    """The attributes, keys, names and operators in a lambda, in order."""
    for instruction in dis.get_instructions(code):
        operation, value = instruction.opname, instruction.argval
        if isinstance(value, CodeType):
            yield from _words(value, captured)
        elif operation in _NAMING_OPERATIONS and value is not None:
            yield _describe(value)
        elif operation == "BINARY_OP" and instruction.argrepr != "[]":
            yield instruction.argrepr
        elif operation.startswith(("LOAD_FAST", "LOAD_DEREF")):
            names = value if isinstance(value, tuple) else (value,)
            yield from (_describe(captured[name]) for name in names if name in captured)
