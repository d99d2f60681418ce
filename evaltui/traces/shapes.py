"""Looks into a framework's objects, or their dict forms, without importing the framework."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from evaltui.core.errors import EvaltuiError


class UnreadableMessages(EvaltuiError, ValueError):
    """A value has the look of messages or of a model's response, but no answer can be read from it."""


def get(value: Any, *path: str) -> Any:
    """Return the key or attribute at the end of `path`, or None."""
    for name in path:
        if value is None:
            break
        value = value.get(name) if type(value) is dict or isinstance(value, Mapping) else getattr(value, name, None)
    return value


def first_value(fields: dict[str, Any], *names: str) -> Any:
    """Return the value under the first of these names that has one, or None."""
    for name in names:
        if (found := fields.get(name)) is not None:
            return found
    return None


def has(value: Any, name: str) -> bool:
    return name in value if isinstance(value, Mapping) else hasattr(value, name)


def word(value: Any, *path: str) -> str:
    """Return the text at the end of `path`, or "" if it is not text, so that the result is safe to compare."""
    found = value.get(path[0]) if type(value) is dict and len(path) == 1 else get(value, *path)
    return str.__str__(found) if isinstance(found, str) else ""  # an enum's member becomes its value


def count(value: Any, *path: str) -> int | None:
    found = get(value, *path)
    return found if type(found) is int else None


def members(value: Any, name: str) -> list[Any] | tuple[Any, ...]:
    """Return the members of a list field, or none if the field is absent."""
    found = get(value, name)
    if found is not None and not isinstance(found, list | tuple):
        raise UnreadableMessages(f'"{name}" must be a list, not {type(found).__name__}.')
    return found or ()


def fields_of(value: Any) -> Mapping[Any, Any]:
    """Return a dict's items or an object's attributes, with the undeclared ones that a pydantic model keeps apart."""
    if isinstance(value, Mapping):
        return value
    fields, extra = getattr(value, "__dict__", {}), getattr(value, "__pydantic_extra__", None)
    return {**fields, **extra} if isinstance(extra, dict) else fields


def filled_fields(value: Any) -> set[str]:
    return {str(name) for name, member in fields_of(value).items() if member is not None and str(name)[:1] != "_"}


def is_instance(value: Any, package: str, *class_names: str) -> bool:
    """Like `isinstance`, by the names of a top-level package and of its classes."""
    return type(value) is not dict and any(
        kind.__name__ in class_names and kind.__module__.partition(".")[0] == package for kind in type(value).__mro__
    )


def texts_in(data: Any) -> Iterator[str]:
    """Yield the texts at any depth of JSON data, without the keys."""
    if type(data) is str:
        yield data
    elif type(data) in (list, dict):
        for member in data.values() if type(data) is dict else data:
            yield from texts_in(member)


def parsed(payload: Any) -> Any:
    """Parse a text that holds a JSON object or list, or a dict's `repr`. Return anything else unchanged."""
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
