"""Finds images, sound and files in messages and inputs, which a model that is shown only text would miss."""

import re
from collections.abc import Mapping
from typing import Any

from evaltui.traces.shapes import fields_of, get, word

_DATA_URL = re.compile(r"\bdata:([\w.+-]+/[\w.+-]+)(?:;[\w.+=-]+)*;base64,")
# The `type` of a content block, in any provider's spelling.
BLOCK_KINDS = {
    **dict.fromkeys(("image", "image_url", "input_image", "image_file", "computer_screenshot"), "image"),
    **dict.fromkeys(("audio", "audio_url", "input_audio", "output_audio"), "audio"),
    **dict.fromkeys(("video", "video_url", "input_video"), "video"),
    **dict.fromkeys(("file", "input_file", "document", "document_url", "container_upload", "media"), "file"),
}
_SOURCES = ("source", "data", "base64", "file_id", "file_data", "file_url", "image_url")
_MAX_DEPTH = 8  # containers may hold themselves


def kind_of_mime_type(mime_type: str) -> str:
    family = mime_type.partition("/")[0]
    return family if family in ("image", "audio", "video") else "file"


def data_urls_in(text: str) -> tuple[str, ...]:
    """Return the attachment kind of each base64 data URL in `text`."""
    return tuple(map(kind_of_mime_type, _DATA_URL.findall(text))) if ";base64," in text else ()


def attachments_in(value: Any, depth: int = 0) -> tuple[str, ...]:
    """Return the kind of each attachment anywhere in a value that is not a list of messages."""
    if isinstance(value, str):
        return data_urls_in(value)
    if value is None or isinstance(value, int | float) or depth > _MAX_DEPTH:
        return ()
    if isinstance(value, list | tuple):
        inside: Any = value
    elif kind := _kind_of(value):
        return (kind,)
    else:
        is_record = isinstance(value, Mapping) or hasattr(value, "model_dump") or hasattr(value, "__dataclass_fields__")
        inside = fields_of(value).values() if is_record else ()
    return tuple(kind for member in inside for kind in attachments_in(member, depth + 1))


def _kind_of(value: Any) -> str | None:
    if isinstance(value, bytes | bytearray | memoryview):
        return "file"
    if hasattr(type(value), "getpixel"):  # a PIL image
        return "image"
    fields = fields_of(value)
    tag = word(fields, "type")
    if tag in BLOCK_KINDS and any(fields.get(name) is not None for name in (tag, *_SOURCES)):
        return BLOCK_KINDS[tag]
    if word(fields, "kind") in ("image-url", "audio-url", "video-url", "document-url", "uploaded-file"):  # pydantic-ai
        return kind_of_mime_type(fields["kind"].removesuffix("-url"))
    mime_type = word(fields, "mime_type") or word(fields, "mimeType") or word(fields, "media_type")
    if "/" in mime_type and any(get(fields, name) is not None for name in ("data", "uri", "file_uri", "fileUri")):
        return kind_of_mime_type(mime_type)
    return None
