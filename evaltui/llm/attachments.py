"""Says which attachments a model can be sent, and writes them in each protocol's form."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from evaltui.core.errors import MediaNotShown
from evaltui.core.media import PDF, Attachment, as_attachment, chat_part, interleave
from evaltui.llm.request import ModelRequest
from evaltui.traces.messages import Message

_FORMATS = ("image/png", "image/jpeg", "image/gif", "image/webp", PDF)  # all three protocols take these
_MOST_BYTES = 50_000_000  # of one request. A provider with a lower limit refuses by itself.


def why_unsendable(attachments: Iterable[str]) -> str | None:
    """Name the first attachment that no model is sent, with the cause."""
    total = 0
    for attachment in map(as_attachment, attachments):
        total += attachment.size
        if attachment in ("audio", "video"):
            return f"the {attachment}: only images and PDFs are sent"
        if not attachment.source:
            return f"the {attachment}: the message has neither its content nor its web address"
        if attachment.media_type not in _FORMATS and (attachment.base64 or attachment.media_type):
            return f"{attachment.placeholder}: only PNG, JPEG, GIF, WebP and PDF are sent"
        if total > _MOST_BYTES:
            return f"{attachment.placeholder}: a request holds at most {_MOST_BYTES // 1_000_000} MB"
    return None


def check_attachments(request: ModelRequest) -> None:
    """Raise `MediaNotShown` if a model would get the request without one of its attachments."""
    problem = why_unsendable(request.attachments)
    if any(message.attachments for message in request.messages if message.role == "system"):
        problem = "an attachment in a system message: move it to the user's"
    if problem:
        raise MediaNotShown(f"the model cannot be shown {problem}")


def write_content(message: Message, write_part: Callable[[str], dict[str, Any]]) -> Any:
    """A message's text, or its list of parts if it has attachments to send."""
    if message.role != "user" or not message.attachments:
        return message.content
    return [write_part(part) for part in interleave(message.content, message.attachments)]


def chat_completions_part(part: str) -> dict[str, Any]:
    if isinstance(part, Attachment) and part == "file" and not part.base64:
        raise MediaNotShown("Chat Completions takes no PDF by its address, and evaltui fetches none. Give its bytes")
    return chat_part(part)


def responses_part(part: str) -> dict[str, Any]:
    if not isinstance(part, Attachment):
        return {"type": "input_text", "text": part}
    if part == "image":
        return {"type": "input_image", "image_url": part.source, "detail": "auto"}
    file = {"filename": "document.pdf", "file_data": part.source} if part.base64 else {"file_url": part.url}
    return {"type": "input_file", **file}


def anthropic_part(part: str) -> dict[str, Any]:
    if not isinstance(part, Attachment):
        return {"type": "text", "text": part}
    inline = {"type": "base64", "media_type": part.media_type, "data": part.base64}
    source = inline if part.base64 else {"type": "url", "url": part.url}
    return {"type": "image" if part == "image" else "document", "source": source}


def adapt_documents(body: dict[str, Any], provider: str) -> None:
    """Rewrite the PDFs in a Chat Completions request for the providers that have no `file` part."""
    for message in body["messages"] if provider in ("gemini", "mistral") else ():
        for index, part in enumerate(message["content"] if isinstance(message.get("content"), list) else ()):
            if part.get("type") == "file":
                url = part["file"]["file_data"]
                as_document = {"type": "document_url", "document_url": url}
                as_image = {"type": "image_url", "image_url": {"url": url}}
                message["content"][index] = as_document if provider == "mistral" else as_image
