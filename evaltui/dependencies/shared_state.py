"""Notices globals that a target changes as it runs. A reused output would leave them unchanged for the scorers."""

import gc
import sys
from collections import deque
from types import CellType, FunctionType

from evaltui.base.locations import display_path, is_users
from evaltui.dependencies.project import Module
from evaltui.dependencies.reach import Reach

_MAX_OBJECTS = 300  # for each global, nearest first
_PLAIN = (str, bytes, int, float, bool, type(None))
_CONTAINERS = (dict, list, set, tuple, deque, CellType)


def state_name(module: Module, name: str) -> str:
    return f"state:{name} in {display_path(module.path)}"


class SharedState:
    def __init__(self, reach: Reach) -> None:
        self._project = reach.project
        names = {
            (unit.module, name)
            for unit in reach.kept
            if unit.statement.kind == "code"
            for name in unit.statement.binds | (unit.statement.mentions if unit.statement.on_use.unknown else set())
            if "." not in name
        }
        self._before = {key: self._shape(*key) for key in names}

    def changed(self) -> list[str]:
        return [state_name(*key) for key, shape in self._before.items() if self._shape(*key) != shape]

    def _shape(self, module: Module, name: str) -> list[object]:
        shape: list[object] = []
        queue = deque([self._project.namespace(module).get(name)])
        while queue and len(shape) < _MAX_OBJECTS:
            value = queue.popleft()
            if type(value) in _PLAIN:
                shape.append(value if value == value else "nan")
                continue
            members = _members(value)
            shape.append((type(value), len(members)))
            queue.extend(members[:50] + members[50:][-50:])
        return shape


def _members(value: object) -> list[object]:
    """Only containers and the user's own objects: a client's connection pool is no state of the suite's."""
    if type(value) is FunctionType:
        own = is_users(value.__code__.co_filename)
        return [value.__closure__, value.__defaults__, value.__dict__] if own else []
    if issubclass(type(value), _CONTAINERS):
        return gc.get_referents(value)
    kind = value if isinstance(value, type) else type(value)
    if kind.__module__ != "types" and not is_users(getattr(sys.modules.get(kind.__module__), "__file__", None) or "<"):
        return []
    attributes = getattr(value, "__dict__", None)
    if attributes is None:
        return gc.get_referents(value)
    return [member for name, member in list(attributes.items()) if not name.startswith(("__", "_abc"))]
