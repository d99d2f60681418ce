"""A message's content: text, or a list of the blocks that OpenAI, Anthropic and LangChain use."""

from typing import Any

from evaltui.base.values import to_text
from evaltui.messages.shapes import UnreadableMessages, get, has, members, word
from evaltui.messages.transcript import TEXT_PARTS, Draft, Transcript
from evaltui.messages.types import MessageRole

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "server_tool_call")


def add_content(transcript: Transcript, role: MessageRole, content: Any, id: str = "") -> Draft:
    if not isinstance(content, list | tuple) or not all(isinstance(b, str) or word(b, "type") for b in content):
        return transcript.begin(role, "" if content is None else to_text(content), id)
    if role != "assistant":  # Anthropic sends tool results as the user, but they are no turn of the user's
        results = [block for block in content if _is_result(block)]
        for block in results:
            _add_result(transcript, block)
        if results and len(results) == len(content):
            return Draft(role)
        content = [block for block in content if not _is_result(block)]
    draft = transcript.begin(role, id=id)
    joint = "\n"
    for block in content:
        text = _text_of(block)
        if text is None:
            _add_block(transcript, draft, block)
        else:
            draft.say(text, joint)
        # A model's sentence is split into adjacent blocks at each citation.
        joint = "" if text is not None and role == "assistant" else "\n"
    return draft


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
    """Images, files and other blocks that hold neither words nor calls are passed over."""
    kind = word(block, "type")
    if kind in _CALLS:
        args = get(block, "input") if has(block, "input") else get(block, "args")
        transcript.call(draft, word(block, "name"), args, word(block, "id"))
    elif _is_result(block):
        _add_result(transcript, block)
    elif kind in ("thinking", "reasoning"):
        draft.think(word(block, kind))
        for part in members(block, "summary"):
            draft.think(word(part, "text"))


def _is_result(block: Any) -> bool:
    return word(block, "type").endswith("tool_result")


def _add_result(transcript: Transcript, block: Any) -> None:
    payload = get(block, "content") if has(block, "content") else get(block, "output")
    failed = get(block, "is_error") or word(block, "status") == "error"
    failed = failed or word(payload, "type").endswith("tool_result_error")
    transcript.result(word(block, "tool_use_id") or word(block, "tool_call_id"), payload, failed=bool(failed))
