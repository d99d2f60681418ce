"""Refuses return values whose text form is not the target's answer: streams, and objects that no reader knows."""

import sys
from collections.abc import Mapping
from enum import Enum
from functools import lru_cache
from pathlib import Path
from typing import Any

from evaltui.core.values import is_array, to_text
from evaltui.traces.readers.media import is_media
from evaltui.traces.shapes import UnreadableMessages, word

_MAX_DEPTH = 3  # containers may hold themselves
_STREAM_EVENTS = ("chat.completion.chunk", "response.created", "message_start")
_DATA_PACKAGES = ("evaltui", "pydantic", "pydantic_core", "pydantic_extra_types")
_RETRIEVED_DOCUMENTS = ("Document", "TextNode", "NodeWithScore")  # a retriever's answer is these, whole


def is_stream_event(value: Any) -> bool:
    return word(value, "object") in _STREAM_EVENTS or word(value, "type") in _STREAM_EVENTS[1:]


def refuse_stream(value: Any) -> None:
    kind = type(value)
    if hasattr(kind, "__await__"):
        raise UnreadableMessages(f"it is a {kind.__name__} that was never awaited. Add the missing `await`.")
    unopened = kind.__name__.endswith(("StreamManager", "GeneratorContextManager"))
    if unopened or hasattr(kind, "__next__") or hasattr(kind, "__aiter__") or is_stream_event(value):
        raise UnreadableMessages(
            f"it is a stream ({kind.__name__}). Read it to its end, and return the text or the final response."
        )


def refuse_opaque(value: Any, depth: int = 0) -> None:
    """Refuse an object that has only a `repr`, which would pass every check for what must not be said."""
    if isinstance(value, Mapping | list | tuple):
        for member in value.values() if isinstance(value, Mapping) else value:
            if depth < _MAX_DEPTH and not isinstance(member, str | int | float | None) and not is_media(member):
                refuse_stream(member)
                refuse_opaque(member, depth + 1)
    elif isinstance(value, bytes | bytearray | BaseException) or (
        not is_array(value) and (text := to_text(value)).startswith("<") and text == repr(value)
    ):
        raise UnreadableMessages(
            f"{type(value).__name__} is neither text nor data. Return its text, a dict, a dataclass or messages."
        )


def refuse_library_object(value: Any) -> None:
    """Refuse a library's result that no reader took, as its dump would mix the answer with prompts and sources."""
    kind = type(value)
    if isinstance(value, str | int | float | Mapping | list | Enum) or not is_library_object(value) or is_media(value):
        return
    if kind.__name__ not in _RETRIEVED_DOCUMENTS and not is_array(value) and not hasattr(kind, "isoformat"):
        raise UnreadableMessages(
            f"evaltui has no reader for {kind.__module__}.{kind.__qualname__}, and cannot tell which part is the "
            "answer. Return the answer's text, its messages, or a dict of the fields to score."
        )


def is_library_object(value: Any) -> bool:
    """Whether an installed library defines the value's class, as opposed to the user or the standard library."""
    kind = type(value)
    return kind is not dict and _is_library_class(kind.__module__, kind.__qualname__)


@lru_cache(maxsize=512)
def _is_library_class(module_name: str, class_name: str) -> bool:
    module = sys.modules.get(module_name)
    # A class that its module does not list was made while running, from the user's own schema.
    is_listed = class_name.partition("[")[0].partition(".")[0] in getattr(module, "__dict__", ())
    if not is_listed or module_name.partition(".")[0] in _DATA_PACKAGES:
        return False
    file = Path(getattr(module, "__file__", None) or "")
    site = next((folder for folder in file.parents if folder.name in ("site-packages", "dist-packages")), None)
    return site is not None and not _is_installed_from_source(site, file)


def _is_installed_from_source(site: Path, file: Path) -> bool:
    """Whether the file belongs to the user's own project, after `pip install .`. PEP 610 marks such an install."""
    entry = f"{file.relative_to(site).as_posix()},".encode()
    for origin in site.glob("*.dist-info/direct_url.json"):
        record, installer = origin.with_name("RECORD"), origin.with_name("INSTALLER")
        is_conda_build = installer.is_file() and b"conda" in installer.read_bytes()
        if not is_conda_build and record.is_file() and entry in record.read_bytes():
            return True
    return False
