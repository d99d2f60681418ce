"""Turns the user's arbitrary values into JSON data, text and private copies."""

import math
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

_ATOMS = frozenset({str, int, float, bool, bytes, type(None)})
_MAX_DEPTH = 60


def to_data(value: Any, depth: int = 0) -> Any:
    """A snapshot made of JSON types. Never raises: what has no such form becomes its `repr`."""
    if value is None:
        return None
    kind = type(value)
    if kind is str:
        return value if value.isascii() else value.encode(errors="replace").decode()
    if kind is bool or (kind is int and value.bit_length() < 64):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else repr(value)
    if depth > _MAX_DEPTH:
        return "…"
    try:
        return _container_to_data(value, depth + 1)
    except Exception:
        return f"<{kind.__name__}>"


def _container_to_data(value: Any, depth: int, inside: tuple[int, ...] = ()) -> Any:
    if id(value) in inside:
        return "…"
    inside = (*inside, id(value))

    def convert(member: Any) -> Any:
        if type(member) in _ATOMS or isinstance(member, float) or len(inside) + depth > _MAX_DEPTH:
            return to_data(member, depth + len(inside))
        return _container_to_data(member, depth, inside)

    if isinstance(value, Mapping):
        return {to_text(key): convert(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [convert(member) for member in value]
    if isinstance(value, set | frozenset):
        return sorted(map(convert, value), key=repr)
    if isinstance(value, Enum):
        return convert(value.value)
    if isinstance(value, str):
        return to_data(str.__str__(value))
    if not isinstance(value, type):
        if hasattr(value, "model_dump"):
            return convert(value.model_dump())
        if names := getattr(value, "__struct_fields__", None) or getattr(value, "__dataclass_fields__", None):
            return {name: convert(getattr(value, name)) for name in names if not name.startswith("_")}
        if hasattr(value, "isoformat"):
            return value.isoformat()
        if hasattr(value, "tolist"):
            return convert(value.tolist())
    return to_data(str(value))


def to_text(value: Any) -> str:
    """Text as it is, anything else as JSON."""
    data = to_data(value)
    return data if isinstance(data, str) else msgspec.json.format(msgspec.json.encode(data), indent=0).decode()


def private_copy(value: T) -> T:
    """A copy that user code may change freely. What cannot be copied, such as an open client, is shared."""
    return value if type(value) in _ATOMS else _copied(value, _deep_or_shared)


def snapshot(value: T) -> T:
    """A copy of the lists and dicts in `value`, which their owner may go on to change."""
    return _copied(value, lambda other: other)


def _copied(value: T, copy_other: Callable[[Any], Any]) -> T:
    def copy(each: Any) -> Any:
        kind = type(each)
        if kind is dict:
            return {key: copy(member) for key, member in each.items()}
        if kind is list:
            return [copy(member) for member in each]
        return each if kind in _ATOMS else copy_other(each)

    try:
        return copy(value)  # type: ignore[no-any-return]
    except RuntimeError:  # it holds itself, or another thread is changing it
        return value


def _deep_or_shared(value: Any) -> Any:
    from copy import deepcopy

    try:
        return deepcopy(value)
    except Exception:
        return value
