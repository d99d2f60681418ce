"""Translates the content blocks of Amazon Bedrock's Converse API, which Strands also uses, into typed blocks."""

from collections.abc import Iterator, Mapping
from typing import Any

from evaltui.traces.shapes import get, members, word

_MEDIA = ("image", "document", "video", "audio", "searchResult")
_MARKERS = ("cachePoint", "toolAddition", "toolRemoval", "injected", "offloaded", "summary")
_KEYS = {"text", "toolUse", "toolResult", "reasoningContent", "citationsContent", "guardContent", *_MEDIA, *_MARKERS}


def is_block(value: Any) -> bool:
    """Whether the value is a Converse block, which has no `type`: its key says what it is."""
    return isinstance(value, Mapping) and value.keys() <= _KEYS and not value.keys() <= {"summary"}


def uses_tools(content: Any) -> bool:
    return isinstance(content, list | tuple) and any(
        word(block, "toolUse", "name") or word(block, "toolResult", "toolUseId") for block in content
    )


def typed_blocks(block: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the block in the form that `add_blocks` reads. An unknown key becomes an unknown type."""
    for key, body in block.items():
        if key == "text":
            yield {"type": "text", "text": body}
        elif key == "toolUse":
            name, id = word(body, "name"), word(body, "toolUseId")
            yield {"type": "tool_use", "id": id, "name": name, "input": get(body, "input")}
        elif key == "toolResult":
            id, status = word(body, "toolUseId"), word(body, "status")
            yield {"type": "tool_result", "tool_use_id": id, "status": status, "content": _result(body)}
        elif key == "reasoningContent":
            yield {"type": "thinking", "thinking": word(body, "reasoningText", "text")}
        elif key == "citationsContent":
            yield from ({"type": "text", "text": word(part, "text")} for part in members(body, "content"))
        elif key == "guardContent":
            text = word(body, "text", "text")
            yield {"type": "text", "text": text} if text else {"type": "image", "source": body}
        elif key not in _MARKERS and body is not None:
            yield {"type": str(key), "source": body}


def _result(tool_result: Any) -> Any:
    values = [
        get(part, "text") if word(part, "text") else part if get(part, "json") is None else get(part, "json")
        for part in members(tool_result, "content")
    ]
    if all(isinstance(value, str) for value in values):
        return "\n".join(values) or None
    return values[0] if len(values) == 1 else values
