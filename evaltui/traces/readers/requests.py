"""Reads the messages in the body of a request to a model: OpenAI's two APIs, Anthropic, Gemini, Converse or Ollama."""

from collections.abc import Mapping
from typing import Any

from evaltui.traces.messages import Message
from evaltui.traces.readers import gemini, lists
from evaltui.traces.shapes import get


def read_request(body: Mapping[str, Any]) -> tuple[Message, ...] | None:
    """Return the system prompt and the messages of a request, or None if it has neither messages nor a prompt."""
    system = body.get("system") or body.get("instructions") or gemini.field(body, "system_instruction")
    if "contents" in body:
        contents = body["contents"]
        entries = [_with_role(content) for content in (contents if isinstance(contents, list) else [contents])]
    elif isinstance(listed := body.get("messages", body.get("input")), list | tuple):
        entries = list(listed)
    elif isinstance(prompt := body.get("input", body.get("prompt")), str):
        entries = [{"role": "user", "content": prompt, "images": body.get("images")}]
    else:
        return None
    if system:
        entries.insert(0, {"role": "system", "content": get(system, "parts") or system})
    return lists.read_list(entries).messages()


def _with_role(content: Any) -> Any:
    """Give the user's role to a content that has none, as Gemini does."""
    if get(content, "role"):
        return content
    parts = get(content, "parts") or content
    return {"role": "user", "parts": parts if isinstance(parts, list) else [parts]}
