"""Notices globals that change as a suite runs. A reused output would leave them unchanged for scorers and cases."""

import gc
import io
import sys
from collections import deque
from contextlib import suppress
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple

from evaltui.core.locations import display_path, is_users
from evaltui.observe.project import Module, namespace_of
from evaltui.observe.reach import Reach

_MAX_OBJECTS = 300  # for each global, nearest first
_PLAIN = (str, bytes, int, float, bool)
_CONTAINERS = (dict, list, set, tuple, deque, CellType)
# What changes inside these objects, such as a pool of connections, is no state of the suite's.
_MACHINERY = frozenset(
    {"agents", "anthropic", "asyncio", "concurrent", "evaltui", "httpx", "jinja2", "langchain_anthropic"}
    | {"langchain_openai", "logging", "openai", "pathlib", "pydantic_ai", "re", "requests", "threading", "typing"}
)


class Shape(NamedTuple):
    own: list[object]  # of containers and the user's own objects
    foreign: list[object]  # of libraries' objects, such as a mock or a database connection


def state_name(module: Module, name: str) -> str:
    return f"state:{name} in {display_path(module.path)}"


class SharedState:
    def __init__(self, reach: Reach) -> None:
        self._project = reach.project
        names = {
            (unit.module, name)
            for unit in reach.kept
            if unit.statement.kind == "code"
            for name in (*unit.statement.binds, *unit.statement.changes)
            if "." not in name
        }
        self._before = {key: self._shape(*key) for key in names}

    def changed(self) -> dict[str, bool]:
        """Each with whether it builds up from case to case, unlike a client that is made on first use."""
        return {
            state_name(*key): bool(before.own) and now.own != before.own
            for key, before in self._before.items()
            if (now := self._shape(*key)) != before
        }

    def _shape(self, module: Module, name: str) -> Shape:
        shape = Shape([], [])
        value = self._project.namespace(module).get(name)
        if type(value) is FunctionType and not (value.__closure__ or value.__defaults__ or value.__dict__):
            return shape  # as most globals are
        queue = deque([(value, shape.own)])
        for _ in range(_MAX_OBJECTS):
            if not queue:
                break
            value, into = queue.popleft()
            kind = type(value)
            if kind in _PLAIN:
                into.append(value if value == value else "nan")
                continue
            if issubclass(kind, _CONTAINERS):
                members = gc.get_referents(value)
                into.append(len(members))
            else:
                into = into if _is_own(value) else shape.foreign
                members = _members(value)
                shape.foreign.append(kind)
            queue.extend((member, into) for member in members[:50] + members[50:][-50:])
        return shape


def is_machinery(value: object) -> bool:
    return str(type(value).__module__).partition(".")[0] in _MACHINERY


def _is_own(value: object) -> bool:
    if type(value) is FunctionType:
        return is_users(value.__code__.co_filename)
    name = (value if issubclass(type(value), type) else type(value)).__module__
    return name == "types" or is_users(namespace_of(sys.modules.get(name)).get("__file__") or "<")


def _members(value: Any) -> list[object]:
    kind = type(value)
    if issubclass(kind, FunctionType | type | ModuleType) and not _is_own(value):
        return []
    if kind is FunctionType:
        return list(filter(None, [value.__closure__, value.__defaults__, value.__dict__]))
    if value is None or is_machinery(value):
        return []
    with suppress(Exception):  # it may be closed
        if kind.__module__ == "sqlite3":
            return [value.total_changes]
        if kind in (io.StringIO, io.BytesIO):
            return [value.tell()]
    if attributes := namespace_of(value):
        return [member for name, member in list(attributes.items()) if not str(name).startswith(("__", "_abc"))]
    return [member for member in gc.get_referents(value) if member is not kind] if _is_own(value) else []
