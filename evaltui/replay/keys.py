"""Puts a model request in the form under which it is recorded, and says where two such requests differ.

Only what is known not to matter is left out. Lists, schemas and arguments keep their order, which a model sees.
"""

from __future__ import annotations

import os
import re
from datetime import UTC, datetime
from hashlib import sha256
from time import time
from typing import Any

import msgspec

from evaltui.core import secrets
from evaltui.core.lazy import lazy_pattern
from evaltui.core.prefixes import shared_start
from evaltui.core.values import to_data

_BOOKKEEPING = frozenset({"prompt_cache_key", "user", "metadata", "safety_identifier", "requestMetadata"})
_CONVERSATIONS = frozenset({"messages", "input", "contents"})
_PARTS = ("content", "parts", "tool_calls", "function", "toolUse", "toolResult", "functionCall", "functionResponse")
_CALL_HOLDERS = frozenset({"tool_calls", "toolUse", "functionCall"})
_CALL_TYPES = ("tool_use", "function_call", "custom_tool_call")
_ID_FIELDS = ("call_id", "toolUseId", "tool_call_id", "tool_use_id", "id")
_INSTANT = lazy_pattern(r"(-\d\d-\d\d[T ])(\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:?\d\d)?")
_ENCODED_MEDIA = lazy_pattern(r'(?<=[",])[\w+/=-]{2000,}')
_THREAD_ID = "<evaltui:thread_id>"
_VARIABLE = lazy_pattern(r"<evaltui:env:(\w+)>")
_CLOCK_SLACK = 2  # seconds
_QUOTED = 40  # characters on each side of a difference
_ABSENT: Any = object()


def normalise(body: dict[str, Any], thread_id: str | None, since: float) -> tuple[str, list[str]]:
    """Return the request as JSON without its volatile parts, and the names of those that were masked in its text.

    The time of day is masked in instants from `since` until now, which the code has taken from the clock.
    """
    call_ids: dict[str, str] = {}
    kept = {
        name: _with_numbered_calls(body[name], name, call_ids) if name in _CONVERSATIONS else body[name]
        for name in sorted(body.keys() - _BOOKKEEPING)
    }
    try:
        text = msgspec.json.encode(kept, enc_hook=to_data).decode()
    except (TypeError, UnicodeEncodeError):  # such as half of a surrogate pair
        text = msgspec.json.encode(to_data(kept)).decode()
    masked = ["thread_id"] if thread_id and thread_id in text else []
    timeless = _INSTANT.sub(lambda match: _masked_time(match, since), text)
    return with_placeholders(timeless, thread_id), masked + ["the time of day"] * (timeless != text)


def digest(*parts: str) -> str:
    return sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:32]


def to_store(request: str) -> msgspec.Raw:
    """The form in which a normalised request is kept for comparison: with no secrets, and a digest for each image."""
    if any(request.find(" ", start, start + 1000) < 0 for start in range(0, len(request) - 1000, 1000)):  # a quick test
        request = _ENCODED_MEDIA.sub(lambda media: f"<{digest(media[0])}>", request)
    return msgspec.Raw(secrets.redact_json(request.encode()))


def with_placeholders(text: str, thread_id: str | None) -> str:
    """Replace the item's `thread_id` and the environment's keys with their names, since a replay has other ones."""
    if thread_id:
        text = text.replace(thread_id, _THREAD_ID)
    if secrets.redact_known(text) != text:
        for name, value in sorted(os.environ.items(), key=lambda variable: (-len(variable[1]), variable[0])):
            if value in text and secrets.redact_known(value) == secrets.MASK:
                text = text.replace(value, f"<evaltui:env:{name}>")
    return text


def without_placeholders(text: str, thread_id: str | None) -> str:
    """Undo `with_placeholders`, with the values of this run."""
    if "<evaltui:" not in text:
        return text
    text = text.replace(_THREAD_ID, thread_id or _THREAD_ID)
    return _VARIABLE.sub(lambda match: os.environ.get(match[1], match[0]), text)


def _with_numbered_calls(value: Any, holder: str, call_ids: dict[str, str]) -> Any:
    """Copy messages, with each tool call's id replaced by its number. Arguments and results are not entered.

    The id of a call that the request does not hold stays, as it names something that the server has kept.
    """
    if isinstance(value, list):
        return [_with_numbered_calls(part, holder, call_ids) for part in value] if _has_objects(value) else value
    if not isinstance(value, dict):
        return value
    if tuple(value) == ("role", "content") and type(value["content"]) is str:  # most messages
        return {"content": value["content"], "role": value["role"]}
    changes = {name: _with_numbered_calls(value[name], name, call_ids) for name in _PARTS if name in value}
    field = next((name for name in _ID_FIELDS if isinstance(value.get(name), str)), None)
    if field is not None:
        if holder in _CALL_HOLDERS or value.get("type") in _CALL_TYPES:
            call_ids.setdefault(value[field], f"<call {len(call_ids) + 1}>")
        changes[field] = call_ids.get(value[field], value[field])
    return dict(sorted((value | changes).items()))  # an SDK chooses the order of these fields, and no model sees it


def _has_objects(values: list[Any]) -> bool:
    return bool(values) and isinstance(values[0], dict)  # an embedding's input may be thousands of token numbers


def _masked_time(match: re.Match[str], since: float) -> str:
    year = match.string[max(match.start() - 4, 0) : match.start()]
    try:
        instant = datetime.fromisoformat(year + match[0])
        readings = [instant.timestamp(), instant.replace(tzinfo=instant.tzinfo or UTC).timestamp()]
    except (ValueError, OverflowError, OSError):
        return match[0]
    earliest = since - (_CLOCK_SLACK if len(match[2]) > len("00:00") else 60)
    is_now = any(earliest <= reading <= time() + _CLOCK_SLACK for reading in readings)
    return f"{match[1]}<time>{match[3] or ''}" if is_now else match[0]


def first_difference(old: Any, new: Any, path: str = "") -> str | None:
    """Name the first field in which two requests differ, with its values. None if they are the same."""
    if isinstance(old, dict) and isinstance(new, dict):
        fields = [(f"{path}.{name}".lstrip("."), old.get(name, _ABSENT), new.get(name, _ABSENT)) for name in new | old]
        return _first_of(fields) or (None if list(old) == list(new) else f"{path} has its keys in another order")
    if isinstance(old, list) and isinstance(new, list):
        padding = [_ABSENT] * abs(len(old) - len(new))
        pairs = zip(old + padding, new + padding, strict=False)
        return _first_of([(f"{path}[{index}]", *pair) for index, pair in enumerate(pairs)])
    if type(old) is type(new) and old == new:
        return None
    if old is _ABSENT:
        return f"{path} is new: {_excerpt(new, 0)}"
    if new is _ABSENT:
        return f"{path} is gone: {_excerpt(old, 0)}"
    shared = shared_start(old, new) if isinstance(old, str) and isinstance(new, str) else 0
    return f"{path} is {_excerpt(new, shared)}, and was {_excerpt(old, shared)}"


def _first_of(fields: list[tuple[str, Any, Any]]) -> str | None:
    return next(filter(None, (first_difference(old, new, path) for path, old, new in fields)), None)


def _excerpt(value: Any, around: int) -> str:
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    start, end = max(around - _QUOTED, 0), around + _QUOTED
    shown = "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
    return msgspec.json.encode(shown).decode() if isinstance(value, str) else shown
