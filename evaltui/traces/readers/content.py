"""Reads a message's content: text, or a list of the blocks that OpenAI, Anthropic, Bedrock and LangChain use."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evaltui.core.values import to_text
from evaltui.traces.messages import MessageRole
from evaltui.traces.readers import bedrock, media, openai_items
from evaltui.traces.readers.transcript import TEXT_PARTS, Draft, Transcript
from evaltui.traces.shapes import UnreadableMessages, get, has, members, word

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "server_tool_call")
_THINKING = ("thinking", "reasoning", "reasoning_content", "redacted_thinking")
_NOTES = ("fallback", "mcp_tool_listing", "cache_point", "invalid_tool_call")  # LangChain also lists the last apart


def is_block_list(content: Any) -> bool:
    if not isinstance(content, list | tuple):
        return False
    return not content or any(word(block, "type") or bedrock.is_block(block) for block in content)


def add_content(transcript: Transcript, role: MessageRole, content: Any, id: str = "") -> Draft:
    """Begin a message with this content, and add the calls and results that its blocks hold."""
    if content is None or isinstance(content, str):
        return transcript.begin(role, to_text(content or ""), id)
    if type(content) is not list and (word(content, "type") in _CALLS or bedrock.uses_tools([content])):
        content = [content]
    is_texts = isinstance(content, list | tuple) and all(isinstance(block, str) for block in content)
    if not is_texts and not is_block_list(content):
        draft = transcript.begin(role, to_text(content), id)
        if role != "assistant":
            draft.attachments += media.attachments_in(content)
        elif isinstance(content, list | tuple):
            draft.unread.append("a block with no type")
        return draft
    return add_blocks(transcript, role, list(_typed_blocks(content)), id)


def add_blocks(transcript: Transcript, role: MessageRole, blocks: list[Any], id: str = "") -> Draft:
    """Begin a message with these texts and blocks, each of which has a `type`."""
    if role != "assistant":  # Anthropic sends tool results as the user, but they are no turn of the user's
        results = [block for block in blocks if _is_result(block)]
        for block in results:
            _add_result(transcript, block)
        if results and len(results) == len(blocks):
            return Draft(role)
        blocks = [block for block in blocks if not _is_result(block)]
    draft = transcript.begin(role, id=id)
    joint = "\n"
    for block in blocks:
        text = _text_of(block)
        if text is None:
            _add_block(transcript, draft, block)
        else:
            draft.say(text, joint)
        # A model's sentence is split into adjacent blocks at each citation.
        joint = "" if text is not None and role == "assistant" else "\n"
    return draft


def _typed_blocks(content: Sequence[Any]) -> Iterator[Any]:
    for block in content:
        if word(block, "type") == "non_standard":  # LangChain's wrapper for a provider's own block
            block = get(block, "value")
        if isinstance(block, Mapping) and not word(block, "type"):
            yield from bedrock.typed_blocks(block)
        else:
            yield block


def _text_of(block: Any) -> str | None:
    if isinstance(block, str):
        return block
    kind = word(block, "type")
    if kind not in (*TEXT_PARTS, "refusal"):
        return None
    text = get(block, "refusal" if kind == "refusal" else "text")
    if not isinstance(text, str):
        raise UnreadableMessages(f'a "{kind}" part holds no text.')
    return text


def _add_block(transcript: Transcript, draft: Draft, block: Any) -> None:
    """Add a block that is not text. One of an unknown type is noted, since it may hold a call or a file."""
    kind = word(block, "type")
    if kind in _CALLS:
        args = get(block, "input") if has(block, "input") else get(block, "args")
        transcript.call(draft, word(block, "name"), args, word(block, "id"))
    elif _is_result(block):
        _add_result(transcript, block)
    elif kind in _THINKING:
        draft.think(word(block, kind) or word(block, kind, "text"))
        for part in members(block, "summary"):
            draft.think(word(part, "text"))
    elif kind in media.BLOCK_KINDS:
        draft.attachments.append(media.read_attachment(block, media.BLOCK_KINDS[kind]))
    elif kind in openai_items.KINDS:
        openai_items.add_item(transcript, block, draft)
    elif kind in _NOTES:
        return
    elif draft.role == "assistant":
        draft.unread.append(kind or "a block with no type")
    else:
        draft.attachments += media.attachments_in(block) or ("file",)


def _is_result(block: Any) -> bool:
    return word(block, "type").endswith("tool_result")


def _add_result(transcript: Transcript, block: Any) -> None:
    payload = get(block, "content") if has(block, "content") else get(block, "output")
    failed = get(block, "is_error") or word(block, "status") == "error"
    failed = failed or word(payload, "type").endswith("tool_result_error")
    id = word(block, "tool_use_id") or word(block, "tool_call_id")
    transcript.result(id, payload, failed=bool(failed), name=word(block, "name"))
