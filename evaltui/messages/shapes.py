"""Looks into a framework's objects, or their dict forms, without importing the framework."""

from collections.abc import Mapping
from typing import Any

import msgspec

from evaltui.base.errors import EvaltuiError


class UnreadableMessages(EvaltuiError, ValueError):
    """A value has the look of messages or of a model's response, but no answer can be read from it."""


def get(value: Any, *path: str) -> Any:
    """The key or attribute at the end of `path`, or None."""
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def has(value: Any, name: str) -> bool:
    return name in value if isinstance(value, Mapping) else hasattr(value, name)


def word(value: Any, *path: str) -> str:
    """Like `get`, for a tag or a name: whatever is not text is "", and so is safe to compare."""
    found = get(value, *path)
    return found if isinstance(found, str) else ""


def count(value: Any, *path: str) -> int | None:
    found = get(value, *path)
    return found if type(found) is int else None


def members(value: Any, name: str) -> list[Any] | tuple[Any, ...]:
    """A field that is a list, or is absent."""
    found = get(value, name)
    if found is not None and not isinstance(found, list | tuple):
        raise UnreadableMessages(f'"{name}" must be a list, not {type(found).__name__}.')
    return found or ()


def filled_fields(value: Any) -> set[str]:
    fields = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
    return {str(name) for name, member in fields.items() if member is not None and not str(name).startswith("_")}


def parsed(payload: Any) -> Any:
    """The object or list that a text spells as JSON, or as `str` prints a dict. Anything else is left as it is."""
    if not isinstance(payload, str) or not payload.lstrip().startswith(("{", "[")):
        return payload
    try:
        return msgspec.json.decode(payload)
    except (ValueError, RecursionError):
        if not payload.startswith("{'") or len(payload) > 100_000:
            return payload
    from ast import literal_eval

    try:
        value = literal_eval(payload)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return payload
    return value if isinstance(value, dict) else payload
