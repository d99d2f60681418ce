"""Inspects a target and the user's code without calling them."""

import gc
import inspect
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from evaltui.core.errors import SuiteError
from evaltui.core.locations import Location, display_path, is_users
from evaltui.targets.built_in import BuiltInTarget
from evaltui.targets.recording import declared
from evaltui.traces.trace import MARK

EXTRAS = ("case", "history", "thread_id", "fixture")
_MAX_OBJECTS = 50_000


class UnmarkedFunctions(NamedTuple):
    by_name: dict[str, str]  # the file that has each
    listed_as_tools: list[str]  # those that stand beside a `@tool` function in a variable such as TOOLS


def label_of(target: Callable[..., Any]) -> str:
    label = target.label if isinstance(target, BuiltInTarget) else getattr(target, "__name__", None)
    return label if isinstance(label, str) else type(target).__name__


def location_of(target: Callable[..., Any]) -> Location | None:
    code = getattr(inspect.unwrap(target.func if type(target) is partial else target), "__code__", None)
    return Location(code.co_filename, code.co_firstlineno) if code and is_users(code.co_filename) else None


def extras_of(target: Callable[..., Any], where: Location | None, role: str = "the target") -> frozenset[str]:
    """Return the `EXTRAS` that the target takes besides the input. Raise if it cannot be called that way."""
    if isinstance(target, BuiltInTarget):
        return target.extras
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
            "Its first parameter is the input; it may also take case, history, thread_id and fixture.",
            location_of(target) or where,
        ) from None
    return extras


def requires(target: Callable[..., Any], name: str) -> bool:
    """Whether one of the target's `EXTRAS` has no default."""
    return (
        isinstance(target, BuiltInTarget)
        or inspect.signature(target).parameters[name].default is inspect.Parameter.empty
    )


def records_tools(target: Callable[..., Any]) -> bool:
    """Whether the target leads to a function marked with `@tool`.

    That some `@tool` exists in this process proves nothing: it may be another target's.
    """
    if isinstance(target, BuiltInTarget) and target.shows_tools:
        return True
    if not any(kind == "tool" for kind, _ in declared):
        return False
    return any(map(_is_marked, reachable(target)))


def reachable(start: object) -> Iterator[Any]:
    """Yield the objects that one leads to, nearest first, with the globals that the user's functions name."""
    seen, queue = {id(start)}, deque[Any]([start])
    while queue and len(seen) < _MAX_OBJECTS:
        value = queue.popleft()
        yield value
        for neighbour in _neighbours(value):
            if id(neighbour) not in seen and type(neighbour) not in (str, int, float):
                seen.add(id(neighbour))
                queue.append(neighbour)


def unmarked_functions() -> UnmarkedFunctions:
    """Find the functions and methods in the user's loaded modules whose names no `@tool` has."""
    # The sizes change when a target imports a module, or a notebook defines a function.
    return _scan_modules(len(sys.modules), len(declared), len(vars(sys.modules["__main__"])))


@lru_cache(maxsize=1)
def _scan_modules(*sizes: int) -> UnmarkedFunctions:
    found = UnmarkedFunctions({}, [])
    for module_name, module in sys.modules.copy().items():
        # vars() would load a lazy module, and count as a read of one that watch mode observes.
        namespace = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
        file = namespace.get("__file__") or (module_name == "__main__" and module_name)
        if not isinstance(file, str) or not is_users(file):
            continue
        for variable, value in namespace.copy().items():
            listed = list(_unmarked_beside_marked(value)) if "tool" in variable.lower() else []
            found.listed_as_tools.extend(listed)
            for name in (*listed, *_function_names(variable, value)):
                if ("tool", name) not in declared:
                    found.by_name.setdefault(name, display_path(file))
    return found


def _function_names(variable: str, value: Any) -> Iterator[str]:
    """Yield the variable's name if it holds a function, and the names of the functions defined inside its value."""
    members = [(variable, value)]
    if issubclass(type(value), type):
        members = [member for base in value.__mro__ if _is_users_class(base) for member in vars(base).items()]
    for name, member in members:
        if callable(member) or type(member) is classmethod or hasattr(type(member), "invoke"):  # a framework's tool
            yield name
        if type(member) is FunctionType and type(function := inspect.unwrap(member)) is FunctionType:
            yield from (code.co_name for code in code_objects(function.__code__) if is_users(code.co_filename))


def _is_users_class(kind: type) -> bool:
    return is_users(getattr(sys.modules.get(kind.__module__), "__file__", None) or "<built in>")


def _unmarked_beside_marked(tools: Any) -> Iterator[str]:
    members = list(tools.values() if type(tools) is dict else tools if type(tools) in (list, tuple, set) else ())
    if any(map(_is_marked, members)):
        yield from (member.__name__ for member in members if inspect.isroutine(member) and not _is_marked(member))


def _is_marked(value: Any) -> bool:
    function = value.__func__ if type(value) is MethodType else value
    return type(function) is FunctionType and function.__dict__.get(MARK, ("",))[0] == "tool"


def _neighbours(value: Any) -> Iterable[Any]:
    kind = type(value)
    if kind is FunctionType:
        held = [value.__closure__, value.__defaults__, value.__kwdefaults__, value.__dict__]
        if is_users(value.__code__.co_filename):
            names = {name for code in code_objects(value.__code__) for name in code.co_names}
            held += _named(value.__globals__, names, depth=3)
            held += _named(sys.modules, names, depth=1)  # what it imports as it runs
        return held
    if issubclass(kind, ModuleType):
        return ()
    if issubclass(kind, type):
        return [member for base in value.__mro__ for member in vars(base).values() if type(member) is FunctionType]
    return gc.get_referents(value)


def code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield a function's code, and that of the functions defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


def _named(namespace: dict[str, Any], names: set[str], depth: int) -> Iterator[Any]:
    for name in names & namespace.keys():
        value = namespace[name]
        if type(value) is not ModuleType:
            yield value
        elif depth:
            yield from _named(vars(value), names, depth - 1)
