"""Turns what a target receives and returns into bytes, and its outputs back."""

from __future__ import annotations

import io
import pickle
import weakref
from importlib import import_module
from types import FunctionType
from typing import Any

from evaltui.observe.project import namespace_of
from evaltui.observe.reach import Reach
from evaltui.observe.shared_state import is_machinery
from evaltui.traces.messages import ToolCall, TrajectoryStep
from evaltui.traces.trace import Trace

Name = tuple[str, str]  # a module, and a global in it
Route = tuple[str | int, ...]  # a module, then attributes and indexes
_LONGEST_ROUTE = 6


def canonical(value: object, definitions: set[Name]) -> bytes:
    """Equal values give equal bytes. Adds the classes and functions that the value needs to `definitions`."""

    class Noting(pickle.Pickler):
        def reducer_override(self, each: Any) -> Any:
            if isinstance(each, type | FunctionType):
                definitions.add((each.__module__, each.__qualname__.partition(".")[0]))
            return NotImplemented

    pickler = Noting(buffer := io.BytesIO(), protocol=5)
    pickler.fast = True  # no memo
    pickler.dump(value)
    return buffer.getvalue()


def dump(value: object, reach: Reach) -> bytes:
    """A framework's result may hold the agent and its tools, which cannot be copied. They are stored by name."""
    try:
        return pickle.dumps(value, protocol=5)
    except Exception:
        routes = _routes(reach)

    class Naming(pickle.Pickler):
        def persistent_id(self, each: Any) -> Route | None:
            return routes.get(id(each))

        def reducer_override(self, each: Any) -> Any:
            return (weakref.ref, (each(),)) if type(each) is weakref.ref and each() is not None else NotImplemented

    Naming(buffer := io.BytesIO(), protocol=5).dump(value)
    return buffer.getvalue()


def _routes(reach: Reach) -> dict[int, Route]:
    """The way from a global to each function or piece of a framework near it. A call changes none of those."""
    queue: list[tuple[object, Route]] = [
        (reach.project.namespace(unit.module).get(name), (unit.module.name, name))
        for unit in reach.kept.copy()
        if unit.statement.kind == "code"
        for name in unit.statement.binds
    ]
    routes: dict[int, Route] = {}
    for value, route in queue:
        if type(value) is list and len(route) > 2:
            queue += [(each, (*route, index)) for index, each in enumerate(value)]
        elif id(value) not in routes and (type(value) is FunctionType or is_machinery(value)):
            routes[id(value)] = route
            if len(route) < _LONGEST_ROUTE:
                queue += [(each, (*route, name)) for name, each in list(namespace_of(value).items())]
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
