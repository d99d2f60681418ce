"""What can be told about a target before it is called."""

import gc
import inspect
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from evaltui.base.errors import SuiteError
from evaltui.base.locations import Location, is_users
from evaltui.targets.recording import MARK, declared

EXTRAS = ("case", "history", "thread_id")
_MAX_OBJECTS = 50_000


def label_of(target: Callable[..., Any]) -> str:
    label = getattr(target, "label", None) or getattr(target, "__name__", None)
    return label if isinstance(label, str) else type(target).__name__


def location_of(target: Callable[..., Any]) -> Location | None:
    code = getattr(inspect.unwrap(target), "__code__", None)
    return Location(code.co_filename, code.co_firstlineno) if code and is_users(code.co_filename) else None


def extras_of(target: Callable[..., Any], where: Location | None, role: str = "the target") -> frozenset[str]:
    """Which of `EXTRAS` the target takes besides the input. Raises if it cannot be called that way."""
    wants = getattr(target, "wants", None)
    if isinstance(wants, frozenset):
        return wants
    try:
        signature = inspect.signature(target)
    except (TypeError, ValueError):  # a builtin
        return frozenset()
    extras = frozenset(name for name in list(signature.parameters)[1:] if name in EXTRAS)
    try:
        signature.bind(None, **dict.fromkeys(extras))
    except TypeError as error:
        raise SuiteError(
            f"{role} {label_of(target)} cannot be called with an item: {error}. "
            "Its first parameter is the input; it may also take case, history and thread_id.",
            location_of(target) or where,
        ) from None
    return extras


def records_tools(target: Callable[..., Any]) -> bool:
    """Whether the target leads to a function marked with `@tool`.

    That some `@tool` exists in this process proves nothing: it may be another target's.
    """
    if getattr(target, "shows_tools", False) is True:
        return True
    if not any(kind == "tool" for kind, _ in declared):
        return False
    seen, queue = {id(target)}, deque[Any]([target])
    while queue and len(seen) < _MAX_OBJECTS:
        value = queue.popleft()
        if type(value) is FunctionType and value.__dict__.get(MARK, ("",))[0] == "tool":
            return True
        for neighbour in _neighbours(value):
            if id(neighbour) not in seen and type(neighbour) not in (str, int, float):
                seen.add(id(neighbour))
                queue.append(neighbour)
    return False


def _neighbours(value: Any) -> Iterable[Any]:
    kind = type(value)
    if kind is FunctionType:
        held = [value.__closure__, value.__defaults__, value.__kwdefaults__, value.__dict__]
        if is_users(value.__code__.co_filename):
            held += _named(value.__globals__, set(_names(value.__code__)), depth=3)
        return held
    if issubclass(kind, ModuleType):
        return ()
    if issubclass(kind, type):
        return [member for base in value.__mro__ for member in vars(base).values() if type(member) is FunctionType]
    return gc.get_referents(value)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _named(namespace: dict[str, Any], names: set[str], depth: int) -> Iterator[Any]:
    for name in names & namespace.keys():
        value = namespace[name]
        if type(value) is not ModuleType:
            yield value
        elif depth:
            yield from _named(vars(value), names, depth - 1)
