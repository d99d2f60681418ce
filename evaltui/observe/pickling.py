"""Turns what a target receives, keeps and returns into bytes, and its outputs back."""

import io
import pickle
import sqlite3
import sys
from collections.abc import Callable
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any, NoReturn
from weakref import ref

from evaltui.core import secrets
from evaltui.core.locations import is_installed, is_users
from evaltui.observe.project import namespace_of
from evaltui.observe.signatures import hash_of
from evaltui.traces.messages import ToolCall, TrajectoryStep
from evaltui.traces.trace import Trace

_HOLDERS_OF_DATA = ("builtins", "collections", "functools", "itertools", "types", "random", "_io")
# An object with one of these is read member by member, so no placeholder can stand for it.
_MARKS_OF_DATA = ("__dataclass_fields__", "model_dump", "__iter__", "__getitem__", "__len__")
_kept_alive: list[object] = []


def _file_of(definition: type | FunctionType) -> str:
    return namespace_of(sys.modules.get(definition.__module__)).get("__file__") or "<built in>"


def is_library_object(value: object) -> bool:
    return is_installed(_file_of(type(value)))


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


def state_of(value: object) -> str | None:
    """Hash the data that a global holds. None if that cannot be done."""
    try:
        _StatePickler(buffer := io.BytesIO(), protocol=5).dump(value)
    except Exception:
        return None
    return hash_of(buffer.getvalue())


class Placeholder:
    """Stands for a part of an output that cannot be pickled, such as the client or a tool in a framework's result.

    It shows the same text, and has the attributes that were text. Any other use of it calls `on_use`.
    """

    on_use: Callable[[], NoReturn]

    def __init__(self, text: str, attributes: list[str], known: dict[str, str]) -> None:
        vars(self).update(known, _Placeholder__text=text, _Placeholder__attributes=attributes)

    def __repr__(self) -> str:
        return str(self.__text)

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("_Placeholder__attributes", ()):
            Placeholder.on_use()
        raise AttributeError(name)

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        Placeholder.on_use()


def _lasting_reference(value: object) -> ref[object]:
    _kept_alive.append(value)  # as the original was, by the target's globals
    return ref(value)


class _LenientPickler(pickle.Pickler):
    def reducer_override(self, part: Any) -> Any:
        kind = type(part)
        if kind is ref and part() is not None:
            return _lasting_reference, (part(),)
        if not (kind is FunctionType or is_library_object(part)) or any(hasattr(kind, name) for name in _MARKS_OF_DATA):
            return NotImplemented
        try:
            pickle.dumps(part, protocol=5)
        except Exception:
            texts = {name: text for name, text in namespace_of(part).items() if type(text) is str}
            known = {name: text for name, text in texts.items() if not secrets.holds_secret(ascii(text).encode())}
            return Placeholder, (str(part), dir(part), known)
        return NotImplemented


def dump(value: object) -> bytes:
    try:
        return pickle.dumps(value, protocol=5)
    except Exception:
        _LenientPickler(buffer := io.BytesIO(), protocol=5).dump(value)
        return buffer.getvalue()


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

    def persistent_load(self, route: tuple[Any, ...]) -> Any:
        """Find what version 1 of the store names by a module, and then attributes and indexes."""
        value: Any = import_module(route[0])
        for step in route[1:]:
            value = value[step] if isinstance(step, int) else namespace_of(value)[step]
        return value


def load(stored: bytes) -> Any:
    return _Unpickler(io.BytesIO(stored)).load()
