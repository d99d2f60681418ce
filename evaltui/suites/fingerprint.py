"""Makes digests of a scorer's code and settings, so that a comparison can tell that it was rewritten.

Comments, layout, the machine and the version of Python do not change them.
"""

import ast
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from hashlib import sha256
from itertools import islice
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from evaltui import __version__
from evaltui.core.locations import Location, is_users
from evaltui.core.syntax import first_line, nodes_around
from evaltui.scoring.definition import ScorerDefinition
from evaltui.scoring.metric import Metric

_MAX_VALUES = 20_000  # for one step, so that a large table does not slow every run


def scorer_fingerprints(scorer: ScorerDefinition) -> dict[str, str]:
    """A digest for each part that holds the user's code, and one for the arguments of built-in parts.

    Built-in scorers keep their arguments differently in each version of evaltui, so that key names the version.
    """
    parts = [*scorer.steps.items(), ("prepare_run", scorer.prepare_run), ("when", scorer.conditions)]
    digests, arguments = {}, []
    for name, part in parts:
        walk = _Walk()
        walk.visit(part, walk.arguments)
        arguments += walk.arguments
        if walk.code:
            digests[name] = _digest(walk.code)
    walk = _Walk()
    for judge in filter(None, [scorer.judge, *(getattr(step, "judge", None) for step in scorer.steps.values())]):
        options = judge._client.options
        walk.visit([judge.instructions, options.temperature, options.max_tokens, options.extra_body], walk.code)
    return digests | {f"arguments {__version__}": _digest(arguments), f"judge {__version__}": _digest(walk.code)}


def metric_fingerprint(metric: Metric) -> str:
    walk = _Walk()
    walk.visit([metric.function, metric.readers], walk.code)
    return _digest(walk.code) if walk.code else ""


def _source_of(code: CodeType) -> str:
    """The syntax of a function, or nothing if its file cannot be read."""
    found = [node for node in nodes_around(code) if _defines(node, code)]
    return _syntax([found[-1].args, found[-1].body]) if found else ""  # type: ignore[attr-defined]


class _Walk:
    """Collects the user's functions that a step reaches, with the plain values that they and built-in steps read."""

    def __init__(self) -> None:
        self._seen: dict[int, object] = {}
        self._room = _MAX_VALUES
        self.code: list[str] = []
        self.arguments: list[str] = []

    def visit(self, value: Any, words: list[str], depth: int = 0) -> None:
        self._room -= 1
        kind: type = type(value)
        if self._room >= 0 and depth <= 50 and value is not None and not _is_opaque(kind):
            with suppress(Exception):  # a value that cannot be read must not keep the suite from running
                self._read(value, words, depth)

    def _read(self, value: Any, words: list[str], depth: int) -> None:
        if isinstance(value, str | bytes | int | float):
            words.append(repr(value))
        elif isinstance(value, re.Pattern):
            words.append(f"{value.pattern!r} {value.flags}")
        elif isinstance(value, set | frozenset):
            words += sorted(repr(member) for member in value if isinstance(member, str | int | float))
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            if isinstance(value, FunctionType):
                self._function(value, depth)
            for member in islice(_members(value), max(self._room, 0)):
                self.visit(member, words, depth + 1)

    def _function(self, function: FunctionType, depth: int) -> None:
        code = function.__code__
        read = [function.__defaults__, function.__kwdefaults__, function.__dict__.get("__wrapped__")]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # not yet assigned
                read.append(cell.cell_contents)
        if _is_evaltui(function.__globals__.get("__name__")):
            self.visit(read, self.arguments, depth + 1)
        elif not is_users(code.co_filename):
            self.code.append(function.__name__)
            self.visit(read[2], self.code, depth + 1)
        else:
            self.code.append(_source_of(code))
            names = sorted(_names_in(code))
            read += [function.__globals__.get(name) for name in names]
            modules = [value for value in read if type(value) is ModuleType and _is_users(value.__name__)]
            read += [vars(module).get(name) for module in modules for name in names]
            read = [value for value in read if not _is_from_machine(value)]
            self.visit(read, self.code, depth + 1)


def _is_opaque(kind: type) -> bool:
    """Whether to leave a value alone: a place in a file, or a lazy proxy, which `isinstance` would wake."""
    return kind is Location or any("__class__" in vars(base) for base in kind.__mro__[:-1])


def _members(value: Any) -> Iterator[Any]:
    """What a value is made of. Other objects than these are state, such as a client, which differs in every run."""
    kind = type(value)
    if isinstance(value, list | tuple):
        yield from value
    elif isinstance(value, dict):
        yield from (part for pair in value.items() for part in pair)
    elif isinstance(value, partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, MethodType):
        yield from (value.__func__, type(value.__self__), _attributes(value.__self__))
    elif isinstance(value, type):
        if _is_users(value.__module__):
            yield from (member for name, member in vars(value).items() if _is_written(name, member))
            fields = vars(value).get("__pydantic_fields__") or vars(value).get("model_fields")
            if isinstance(fields, Mapping):
                yield [(name, field.description) for name, field in fields.items()]
    elif isinstance(value, staticmethod | classmethod) or kind.__name__ == "_lru_cache_wrapper":
        yield value.__wrapped__
    elif _is_evaltui(kind.__module__) and not kind.__module__.startswith("evaltui.llm"):
        yield _attributes(value)
    elif _is_users(kind.__module__):
        yield from (kind, _attributes(value) if callable(value) else None)


def _is_written(name: str, member: object) -> bool:
    """Whether a member of a class was written by the user, not added by Python or a library."""
    return not name.startswith(("__", "model_")) or (name in ("__call__", "__init__") and callable(member))


def _attributes(value: object) -> list[Any]:
    names = [*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())]
    found = (
        getattr(value, name, None) for name in sorted(names) if not name.startswith("__") and name != "description"
    )
    return [member for member in found if not _is_from_machine(member)]


def _is_from_machine(value: object) -> bool:
    """Whether a value is a path, an address or a setting of the environment, and so differs between machines."""
    if type(value) is not str:
        return False
    is_place = os.path.isabs(value) or value.startswith(("http://", "https://"))
    return is_place or (len(value) >= 16 and value in os.environ.values())


def _is_evaltui(module: str | None) -> bool:
    return isinstance(module, str) and module.partition(".")[0] == "evaltui"


def _is_users(module: str) -> bool:
    path = getattr(sys.modules.get(module), "__file__", None)
    return path is not None and is_users(path)


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _defines(node: ast.AST, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return node.name == code.co_name and first_line(node, 0) == code.co_firstlineno
    if not isinstance(node, ast.Lambda) or code.co_name != "<lambda>" or node.lineno != code.co_firstlineno:
        return False
    body = node.body  # a line may hold several lambdas
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    places = [(line, column) for line, _, column, after in code.co_positions() if line and column and after]
    inside = [start <= place <= end for place in places if place != (node.lineno, node.col_offset)]
    return all(inside)


def _syntax(node: Any) -> str:
    """Like `ast.dump`, but the same on every version of Python, and without docstrings and annotations."""
    if isinstance(node, list):
        kept = (part for part in node if not (isinstance(part, ast.Expr) and isinstance(part.value, ast.Constant)))
        return f"[{','.join(map(_syntax, kept))}]"
    if isinstance(node, ast.JoinedStr):
        return "f" + _syntax([part for part in node.values if getattr(part, "value", None) != ""])
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = (
        pair for pair in ast.iter_fields(node) if pair[1] not in (None, []) and pair[0] not in ("annotation", "returns")
    )
    return f"{type(node).__name__}({','.join(f'{name}={_syntax(value)}' for name, value in fields)})"


def _digest(words: list[str]) -> str:
    return sha256("\0".join(words).encode(errors="replace")).hexdigest()[:12]
