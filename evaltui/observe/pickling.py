"""Turns what a target receives, keeps and returns into bytes, and its outputs back."""

from __future__ import annotations

import io
import pickle
import sqlite3
import sys
import weakref
from collections.abc import Iterable
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

from evaltui.core.locations import is_installed, is_users
from evaltui.observe.project import Global, namespace_of
from evaltui.observe.signatures import hash_of
from evaltui.traces.messages import ToolCall, TrajectoryStep
from evaltui.traces.trace import Trace

Route = tuple[str | int, ...]  # a module, then attributes and indexes
_LONGEST_ROUTE = 6


def _file_of(definition: type | FunctionType) -> str:
    return namespace_of(sys.modules.get(definition.__module__)).get("__file__") or "<built in>"


class CanonicalPickler(pickle.Pickler):
    """Gives equal bytes for equal values, and notices the user's own classes and functions among them."""

    met_users_code = False

    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        super().__init__(self._buffer, protocol=5)
        self.fast = True  # no memo

    def reducer_override(self, value: Any) -> Any:
        self.met_users_code |= isinstance(value, type | FunctionType) and is_users(_file_of(value))
        return NotImplemented

    def hash(self, value: object) -> str:
        self._buffer.seek(0)
        self._buffer.truncate()
        self.dump(value)
        return hash_of(self._buffer.getvalue())


class _StatePickler(pickle.Pickler):
    """Writes the data in the user's own objects. A library's object, such as a client, stands as its type."""

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if value is list or value is str:
            return NotImplemented
        if kind is FunctionType:
            cells = [cell.cell_contents for cell in value.__closure__ or ()] if is_users(_file_of(value)) else []
            return list, (), None, iter([cells, value.__defaults__, value.__dict__])
        if isinstance(value, type):
            members = vars(value).items() if is_users(_file_of(value)) else ()
            return list, (), None, (member for name, member in members if not name.startswith(("__", "_abc")))
        if kind is sqlite3.Connection:
            return str, (value.total_changes,)
        if kind is ModuleType or not (is_users(_file_of(kind)) or kind.__module__ in _HOLDERS_OF_DATA):
            return str, (kind.__name__,)
        return NotImplemented


_HOLDERS_OF_DATA = ("builtins", "collections", "functools", "itertools", "types", "random", "_io")


def is_library_object(value: object) -> bool:
    return is_installed(_file_of(type(value)))


def state_of(value: object) -> str | None:
    """Hash the data that a global holds. None if that cannot be done."""
    try:
        _StatePickler(buffer := io.BytesIO(), protocol=5).dump(value)
    except Exception:
        return None
    return hash_of(buffer.getvalue())


def dump(value: object, shared: Iterable[Global]) -> bytes:
    """Pickle an output. An agent or a tool in a framework's result cannot be copied, so it is stored by name."""
    try:
        return pickle.dumps(value, protocol=5)
    except Exception:
        routes = _routes(shared)

    class Naming(pickle.Pickler):
        def persistent_id(self, part: Any) -> Route | None:
            return routes.get(id(part))

        def reducer_override(self, part: Any) -> Any:
            return (weakref.ref, (part(),)) if type(part) is weakref.ref and part() is not None else NotImplemented

    Naming(buffer := io.BytesIO(), protocol=5).dump(value)
    return buffer.getvalue()


def _routes(shared: Iterable[Global]) -> dict[int, Route]:
    """Find the way from a global to each function or piece of a framework near it."""
    queue: list[tuple[object, Route]] = [(found.value, (found.module.name, found.name)) for found in shared]
    routes: dict[int, Route] = {}
    for value, route in queue:
        if type(value) is list and len(route) > 2:
            queue += [(member, (*route, index)) for index, member in enumerate(value)]
        elif id(value) not in routes and (type(value) is FunctionType or is_library_object(value)):
            routes[id(value)] = route
            if len(route) < _LONGEST_ROUTE:
                queue += [(member, (*route, name)) for name, member in list(namespace_of(value).items())]
    return routes


def _trace_of_version_1(
    calls: tuple[ToolCall, ...], steps: tuple[TrajectoryStep, ...], tools_visible: bool, total_tokens: int | None
) -> Trace:
    return Trace.of_steps(steps, calls, "marked" if tools_visible else "none", total_tokens)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module == "evaltui.messages.types":  # where version 1 of the store has its messages
            if name == "Recorded":
                return _trace_of_version_1
            module = ToolCall.__module__
        return super().find_class(module, name)

    def persistent_load(self, route: Route) -> Any:
        value: Any = import_module(str(route[0]))
        for step in route[1:]:
            value = value[step] if isinstance(step, int) else namespace_of(value)[step]
        return value


def load(stored: bytes) -> Any:
    return _Unpickler(io.BytesIO(stored)).load()
