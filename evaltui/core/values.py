"""Turns the user's arbitrary values into JSON data, text and private copies."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from enum import Enum
from typing import Any, TypeVar

import msgspec
from msgspec.structs import astuple

from evaltui.core.media import Attachment, binary_attachment

T = TypeVar("T")

_ATOMS = frozenset({str, int, float, bool, bytes, type(None)})
_MAX_DEPTH = 60
_MAX_INT_BITS = 14_000  # Python and msgspec refuse to print or parse much over 4,300 digits
_ROW_METHODS = ("to_dicts", "to_pylist", "tolist", "to_list")  # polars, Arrow, NumPy and tensors, polars' series


def to_data(value: Any, depth: int = 0) -> Any:
    """Return a copy of `value` made of JSON types. Never raises: a value with no such form becomes its `str`."""
    if type(value) is str:
        return value if value.isascii() else value.encode(errors="replace").decode()
    kind = type(value)
    if value is None or kind is bool:
        return value
    if kind is int:
        return value if value.bit_length() <= _MAX_INT_BITS else hex(value)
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
    kind = type(value)
    if kind is tuple or kind is list:
        return _members_to_data(value, depth, inside)
    if kind is dict:
        return dict(zip(map(to_text, value), _members_to_data(value.values(), depth, inside), strict=True))
    if kind.__module__ == "evaltui.traces.messages" and isinstance(value, msgspec.Struct):  # traces hold many
        return dict(zip(value.__struct_fields__, _members_to_data(astuple(value), depth, inside), strict=True))
    return _other_to_data(value, depth, inside)


def _members_to_data(members: Iterable[Any], depth: int, inside: tuple[int, ...]) -> list[Any]:
    converted = []
    for member in members:
        kind = type(member)
        if member is None or kind is bool or (kind is str and member.isascii()):  # most are, and are spared a call
            converted.append(member)
        elif kind in _ATOMS or isinstance(member, float) or len(inside) + depth > _MAX_DEPTH:
            converted.append(to_data(member, depth + len(inside)))
        else:
            converted.append([] if kind is tuple and not member else _container_to_data(member, depth, inside))
    return converted


def _other_to_data(value: Any, depth: int, inside: tuple[int, ...]) -> Any:
    def convert(member: Any) -> Any:
        return _members_to_data([member], depth, inside)[0]

    if hasattr(type(value), "__pydantic_serializer__") and hasattr(value, "model_dump"):  # first, as judges give these
        return convert(value.model_dump())
    if isinstance(value, Mapping):
        return {to_text(key): convert(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return _members_to_data(value, depth, inside)
    if isinstance(value, set | frozenset):
        return sorted(map(convert, value), key=repr)
    if isinstance(value, Enum):
        return convert(value.value)
    if isinstance(value, str):
        return value.as_data() if isinstance(value, Attachment) else to_data(str.__str__(value))
    if attachment := binary_attachment(value):
        return attachment.source
    if not isinstance(value, type):
        if hasattr(value, "model_dump"):
            return convert(value.model_dump())
        if names := getattr(value, "__struct_fields__", None) or getattr(value, "__dataclass_fields__", None):
            return {name: convert(getattr(value, name)) for name in names if not name.startswith("_")}
        if hasattr(value, "isoformat"):
            return value.isoformat()
        if is_array(value):
            return convert(_all_rows(value))
    return to_data(str(value))


def is_array(value: Any) -> bool:
    """Whether the value is a table, series or tensor. The `str` of a long one leaves rows out."""
    return any(hasattr(type(value), name) for name in ("itertuples", "__array__", *_ROW_METHODS))


def _all_rows(array: Any) -> Any:
    kind = type(array)
    index = array.index if hasattr(kind, "reset_index") and hasattr(kind, "iloc") else None  # pandas
    is_labelled = index is not None and (any(index.names) or index.dtype.kind not in "iu")
    if hasattr(kind, "itertuples"):
        table = array.reset_index(allow_duplicates=True) if is_labelled else array
        columns, rows = list(table.columns), table.itertuples(index=False, name=None)
        return [dict(zip(columns, row, strict=True)) for row in rows] if table.columns.is_unique else [columns, *rows]
    if is_labelled:
        return dict(array.items()) if array.index.is_unique else list(array.items())
    method = next((name for name in _ROW_METHODS if hasattr(kind, name)), None)
    return getattr(array, method)() if method else array.__array__().tolist()


def to_text(value: Any) -> str:
    """Return text unchanged, and anything else as JSON."""
    if type(value) is str and value.isascii():
        return value
    data = to_data(value)
    return data if isinstance(data, str) else msgspec.json.format(msgspec.json.encode(data), indent=0).decode()


def frozen_instance(kind: type[T], fields: dict[str, Any]) -> T:
    """Make a frozen dataclass take over a dict of all its fields. Its own `__init__` is several times as slow."""
    instance = object.__new__(kind)
    object.__setattr__(instance, "__dict__", fields)
    return instance


def private_copy(value: T) -> T:
    """Return a copy that user code may change freely. What cannot be copied, such as an open client, is shared."""
    if type(value) in _ATOMS:
        return value
    return {} if type(value) is dict and not value else _copied(value, _deep_or_shared)  # type: ignore[return-value]


def snapshot(value: T) -> T:
    """Return a copy of the lists and dicts in `value`, which their owner may go on to change."""
    return _copied(value, lambda other: other)


def _copied(value: T, copy_other: Callable[[Any], Any]) -> T:
    def copy(part: Any) -> Any:
        kind = type(part)
        if kind is dict:
            return {key: copy(member) for key, member in part.items()}
        if kind is list:
            return [copy(member) for member in part]
        return part if kind in _ATOMS else copy_other(part)

    try:
        return copy(value)  # type: ignore[no-any-return]
    except RuntimeError:  # it holds itself, or another thread is changing it
        return value


def _deep_or_shared(value: Any) -> Any:
    copies: dict[int, Any] = {}  # by the id of the original
    try:
        return deepcopy(value, copies)
    except Exception:
        for original, copy in copies.items():
            # A copy that never got its fields would fail in its finaliser, and print a traceback. OpenAI's client does.
            with suppress(TypeError):
                if original != id(copy) and hasattr(type(copy), "__del__") and not vars(copy):
                    object.__setattr__(copy, "__class__", _Discarded)
        return value


class _Discarded:
    pass
