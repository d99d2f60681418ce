"""Holds an image, a PDF or a sound, finds those that are written into text as base64, and hides them there."""

from __future__ import annotations

import re
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from io import BytesIO
from typing import Any, Self, overload

import msgspec

from evaltui.core.lazy import lazy_pattern

KINDS = ("image", "audio", "video", "file")
PDF = "application/pdf"

# How each format begins once it is in base64. WebP and WAV share their start.
SIGNATURES = {
    "iVBORw0KGgo": "image/png",
    "/9j/": "image/jpeg",
    "_9j_": "image/jpeg",
    "R0lGOD": "image/gif",
    "UklGR": "image/webp",
    "JVBERi0": PDF,
    "SUQz": "audio/mpeg",
    "T2dnUw": "audio/ogg",
}
_STARTS = "|".join(SIGNATURES)
_BASE64 = r"(?:[\w+/-]{76}(?:\r?\n|\\n))*+[\w+/-]*+={,2}"  # some encoders break the line after 76 characters
_EMBEDDED = lazy_pattern(
    rf"(?a)data:([\w.+-]+/[\w.+-]+)(?:;[\w.+=-]+)*;base64,({_BASE64})"
    rf"|(?<![\w+/-])(?=(?:{_STARTS})[\w+/-]{{48}})({_BASE64})"
)
_AS_X_OR_SPACE = re.sub(rb"[^x]", b" ", re.sub(rb"[\w+/-]", b"x", bytes(range(256))))  # x for the letters of base64
_LONG_WORD = b"x" * 48
_SHORTEST = len("data:a/b;base64,")
_LONG = 256  # characters. Less base64 of an unknown format stays text, for checks and people to read.
_LARGE_PNG = 3_000_000  # bytes; providers refuse much more
_PLACEHOLDER = lazy_pattern(r"\[[\w.+/-]+, [\d.]+ [KM]?B\]")


class Attachment(str):
    """A part of a message that is not text. As text it is its kind: "image", "audio", "video" or "file".

    It has `base64` content, or a `url`, or neither if the message only names it, as by a file id.
    """

    media_type: str
    base64: str
    url: str

    def __new__(cls, kind: str, media_type: str = "", base64: str = "", url: str = "") -> Self:
        base64 = re.sub(r"\s|\\n", "", base64) if "\n" in base64 or "\\" in base64 else base64
        base64 = base64.replace("-", "+").replace("_", "/").rstrip("=")
        base64 = base64 + "=" * (-len(base64) % 4) if len(base64) % 4 != 1 else ""
        media_type = _media_type_of(base64) or media_type.partition(";")[0].lower()  # a declared type is often wrong
        self = super().__new__(cls, kind_of_media_type(media_type) if media_type else kind)
        self.media_type, self.base64, self.url = media_type, base64, url
        return self

    @property
    def data(self) -> bytes:
        return a2b_base64(self.base64)

    @property
    def size(self) -> int:
        return len(self.base64) // 4 * 3 - self.base64[-2:].count("=")

    @property
    def source(self) -> str:
        """A data URL of the content, or else its address. Empty if neither is known."""
        if not self.base64:
            return self.url
        return f"data:{self.media_type or 'application/octet-stream'};base64,{self.base64}"

    @property
    def digest(self) -> str:
        return sha256(f"{self} {self.source}".encode(errors="replace")).hexdigest()[:32]

    @property
    def placeholder(self) -> str:
        """What stands for it in text, such as "[image/png, 412 KB]"."""
        if not self.base64:
            return f"[{self.media_type or self}]"
        size = self.size
        amount = f"{size} B" if size < 1000 else f"{size / 1e3:.0f} KB" if size < 999_500 else f"{size / 1e6:.1f} MB"
        return f"[{self.media_type or self}, {amount}]"

    def as_data(self) -> Any:
        """The JSON data from which it can be read again."""
        return {"type": str(self), "url": self.url} if self.url else self.source or str(self)

    @property
    def exact_placeholder(self) -> str:
        """The placeholder with a hash, which tells two attachments of one size apart."""
        return f"{self.placeholder[:-1]}, #{self.digest[:12]}]" if self.source else self.placeholder


def as_attachment(attached: str) -> Attachment:
    """Return a member of `Message.attachments`, which may be only a kind, as an `Attachment`."""
    return attached if isinstance(attached, Attachment) else Attachment(attached)


def kind_of_media_type(media_type: str) -> str:
    family = media_type.partition("/")[0]
    return family if family in KINDS else "file"


def _media_type_of(base64: str) -> str:
    found = next((media_type for start, media_type in SIGNATURES.items() if base64.startswith(start)), "")
    if found == "image/webp" and base64[12:16] != "RUJQ":  # the letters "EBP"
        return "audio/wav" if base64[12:16] == "QVZF" else ""
    return found


def attachment_of_bytes(content: bytes | bytearray | memoryview, kind: str = "file", type: str = "") -> Attachment:
    return Attachment(kind, type, b2a_base64(content, newline=False).decode())


def binary_attachment(value: Any) -> Attachment | None:
    """Return a PIL image, or bytes that are plainly no text, as an attachment."""
    if isinstance(value, bytes | bytearray | memoryview):
        attachment = attachment_of_bytes(value)
        return attachment if attachment.media_type or (len(value) >= _LONG and 0 in value) else None
    if not hasattr(type(value), "getpixel"):
        return None
    file = BytesIO()
    (value if value.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16") else value.convert("RGB")).save(file, "PNG")
    if file.tell() > _LARGE_PNG and value.mode == "RGB":
        value.save(file := BytesIO(), "JPEG", quality=90)
    return attachment_of_bytes(file.getvalue())


def may_hold_media(text: str) -> bool:
    """Whether text may hold an attachment. It is quick, and false for most text."""
    if len(text) < _SHORTEST:
        return False
    if ";" in text and ";base64," in text:
        return True
    has_long_word = len(text) > len(_LONG_WORD) and _LONG_WORD in text.encode(errors="replace").translate(
        _AS_X_OR_SPACE
    )
    return has_long_word and any(map(text.__contains__, SIGNATURES))


def replace_media(text: str, replacement: Callable[[Attachment], str], *, short_ones: bool = False) -> str:
    """Replace each data URL, and bare base64 of a known format. `short_ones` adds images and the like that were cut."""

    def replace(match: re.Match[str]) -> str:
        attachment = Attachment("file", match[1] or "", match[2] or match[3] or "")
        is_cut = short_ones and attachment.base64 and (attachment != "file" or attachment.media_type == PDF)
        is_media = is_cut or len(match[0]) >= _LONG or _media_type_of(attachment.base64)
        return replacement(attachment) if is_media else match[0]

    return _EMBEDDED.sub(replace, text) if may_hold_media(text) else text


def split_media(text: str, *, short_ones: bool = False) -> tuple[str, tuple[Attachment, ...]]:
    """Return the text with a placeholder for each attachment in it, and those attachments."""
    found: list[Attachment] = []

    def take(attachment: Attachment) -> str:
        found.append(attachment)
        return attachment.placeholder

    return replace_media(text, take, short_ones=short_ones), tuple(found)


@overload
def hide_media(value: str, *, exact: bool = False) -> str: ...


@overload
def hide_media(value: object, *, exact: bool = False) -> Any: ...


def hide_media(value: Any, *, exact: bool = False) -> Any:
    """Return text or JSON data with a placeholder for each attachment. A value that has none is returned itself."""

    if isinstance(value, str):
        if not may_hold_media(value):
            return value
        return replace_media(value, lambda found: found.exact_placeholder if exact else found.placeholder)
    if not isinstance(value, dict | list | tuple):
        return value
    with suppress(TypeError, ValueError):
        if not may_hold_media(msgspec.json.encode(value, enc_hook=str).decode()):  # far quicker than the walk
            return value
    if isinstance(value, dict):
        return {key: hide_media(member, exact=exact) for key, member in value.items()}
    return [hide_media(member, exact=exact) for member in value]


def without_placeholders(text: str) -> str:
    """Leave the placeholders out, so that a size is not taken for a number that the text gives."""
    return _PLACEHOLDER.sub(" ", text) if "B]" in text else text


def interleave(text: str, attachments: tuple[str, ...]) -> list[str | Attachment]:
    """Return a message's parts in order. An attachment takes the place of its placeholder, or else follows the text."""
    parts: list[str | Attachment] = []
    unplaced: list[Attachment] = []
    for attachment in map(as_attachment, reversed(attachments)):
        before, placeholder, after = text.rpartition(attachment.placeholder)
        if placeholder:
            text, parts = before, [attachment, after, *parts]
        else:
            unplaced.insert(0, attachment)
    return [part for part in (text, *parts, *unplaced) if part.strip()]


def chat_part(part: str) -> dict[str, Any]:
    """Write text or an attachment as a content part of OpenAI's Chat Completions."""
    if not isinstance(part, Attachment):
        return {"type": "text", "text": part}
    if part == "audio" and part.base64:
        format = part.media_type.partition("/")[2].replace("mpeg", "mp3")
        return {"type": "input_audio", "input_audio": {"data": part.base64, "format": format}}
    if part == "file":
        name = "document.pdf" if part.media_type == PDF else "file"
        return {"type": "file", "file": {"filename": name, "file_data": part.source}}
    return {"type": f"{part}_url", f"{part}_url": {"url": part.source}}
