"""Finds the images, sound and files in messages, inputs and outputs, in any library's spelling."""

import re
from collections.abc import Mapping
from typing import Any

from evaltui.core.media import (
    KINDS,
    SIGNATURES,
    Attachment,
    attachment_of_bytes,
    binary_attachment,
    kind_of_media_type,
    split_media,
)
from evaltui.core.values import to_text
from evaltui.traces.messages import Message
from evaltui.traces.shapes import fields_of, is_instance, word

# The `type` of a content block, in any provider's spelling.
BLOCK_KINDS = {
    **dict.fromkeys(("image", "image_url", "input_image", "image_file", "computer_screenshot"), "image"),
    **dict.fromkeys(("audio", "audio_url", "input_audio", "output_audio"), "audio"),
    **dict.fromkeys(("video", "video_url", "input_video"), "video"),
    **dict.fromkeys(("file", "input_file", "document", "document_url", "container_upload", "media"), "file"),
}
_SOURCES = ("source", "data", "base64", "file_id", "file_data", "file_url", "image_url")  # these mark a block as one
# The fields that hold a block's content or address, or an object that does.
_HOLDERS = (
    *("data", "base64", "bytes", "b64_json", "file_data", "image_bytes", "source", "content", "result", "value"),
    *("url", "uri", "file_uri", "fileUri", "file_url", *BLOCK_KINDS),
)
_TYPE_FIELDS = ("mime_type", "mimeType", "media_type", "mediaType", "_media_type", "document_mimetype")
_BASE64 = re.compile(r"[A-Za-z\d+/_\r\n-]+={,2}\s*")
_MAX_DEPTH = 8  # containers may hold themselves


def read_attachment(block: Any, kind: str = "file", media_type: str = "", depth: int = 0) -> Attachment:
    """Read a block that is known to be an attachment. One that only names a file has no content: none is fetched."""
    if isinstance(block, Attachment):
        return block
    if isinstance(block, str):
        return _read_source(block, kind, media_type)
    if isinstance(block, bytes | bytearray | memoryview):
        if bytes(block[:16]).decode("latin-1").startswith(tuple(SIGNATURES)):  # LlamaIndex keeps base64 as bytes
            return _read_source(bytes(block).decode("latin-1"), kind, media_type)
        return attachment_of_bytes(block, kind, media_type)
    if image := binary_attachment(block):
        return image
    if is_instance(block, "pydantic", "AnyUrl"):
        return _read_source(str(block), kind, media_type)
    fields = fields_of(block)
    if word(fields, "type") in ("text", "content") or word(fields, "source_type") == "text":  # a document's own words
        return Attachment(kind)
    media_type = _declared_type(fields) or media_type
    for name in _HOLDERS if depth < _MAX_DEPTH else ():
        if fields.get(name) is not None:
            found = read_attachment(fields[name], kind, media_type, depth + 1)
            if found.source:
                return found
            media_type = found.media_type or media_type
    return Attachment(kind, media_type)


def _declared_type(fields: Mapping[Any, Any]) -> str:
    declared = next((found for name in _TYPE_FIELDS if "/" in (found := word(fields, name))), "")
    return declared or {"wav": "audio/wav", "mp3": "audio/mpeg"}.get(word(fields, "format"), "")


def _read_source(source: str, kind: str, media_type: str) -> Attachment:
    if source.startswith(("http://", "https://")):
        is_pdf = kind == "file" and source.partition("?")[0].lower().endswith(".pdf")
        return Attachment(kind, media_type or "application/pdf" * is_pdf, url=source)
    if source.startswith("data:") and (found := split_media(source, short_ones=True)[1]):
        return found[0]
    is_content = (media_type or source.startswith(tuple(SIGNATURES))) and _BASE64.fullmatch(source)
    return Attachment(kind, media_type, source if is_content else "")


def read_listed(entry: Any) -> Attachment:
    """Read a member of a message's `attachments`: a kind, a data URL or a block."""
    if type(entry) is str and entry in KINDS:
        return Attachment(entry)
    return read_attachment(entry, BLOCK_KINDS.get(word(entry, "type"), "file"))


def attachments_in(value: Any, depth: int = 0) -> tuple[Attachment, ...]:
    """Return the attachments anywhere in a value, such as an input or an output."""
    if isinstance(value, str):
        return (value,) if isinstance(value, Attachment) else split_media(value, short_ones=True)[1]
    if value is None or isinstance(value, int | float) or depth > _MAX_DEPTH:
        return ()
    if isinstance(value, list | tuple):
        inside: Any = value
    elif kind := kind_of(value):
        return (read_attachment(value, kind),)
    else:
        is_record = isinstance(value, Mapping) or hasattr(value, "model_dump") or hasattr(value, "__dataclass_fields__")
        inside = fields_of(value).values() if is_record else ()
    return tuple(found for member in inside for found in attachments_in(member, depth + 1))


def is_media(value: Any) -> bool:
    """Whether the value is an object, or bytes, that holds an image or a file."""
    if isinstance(value, bytes | bytearray | memoryview):
        return binary_attachment(value) is not None
    return not isinstance(value, Mapping) and kind_of(value) is not None


def data_as_message(value: Any) -> Message:
    """Read an input that is no message as the user's. A list of texts and media, as pydantic-ai takes, is joined."""
    attachments = attachments_in(value)
    parts = value if isinstance(value, list | tuple) else [value]
    if any(map(is_media, parts)) and all(isinstance(part, str) or is_media(part) for part in parts):
        value = "\n".join(part if isinstance(part, str) else attachments_in(part)[0].placeholder for part in parts)
    return Message("user", split_media(to_text(value), short_ones=True)[0], attachments=attachments)


def kind_of(value: Any) -> str | None:
    """Return the kind of attachment that the value is, if it is one."""
    if isinstance(value, bytes | bytearray | memoryview):
        return "file"
    if hasattr(type(value), "getpixel") or is_instance(value, "openai", "Image"):  # the first is PIL's
        return "image"
    fields = fields_of(value)
    tag = word(fields, "type")
    sources = (tag, *_SOURCES, "url") if tag == "image" else (tag, *_SOURCES)
    if tag in BLOCK_KINDS and any(fields.get(name) is not None for name in sources):
        return BLOCK_KINDS[tag]
    if word(fields, "kind") in ("image-url", "audio-url", "video-url", "document-url", "uploaded-file"):  # pydantic-ai
        return kind_of_media_type(fields["kind"].removesuffix("-url"))
    media_type = word(fields, "mime_type") or word(fields, "mimeType") or word(fields, "media_type")
    if "/" in media_type and any(fields.get(name) is not None for name in ("data", "uri", "file_uri", "fileUri")):
        return kind_of_media_type(media_type)
    return None
