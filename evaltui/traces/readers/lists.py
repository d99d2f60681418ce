"""Tells a list of messages, in any mix of forms, from ordinary data, and reads it."""

from collections.abc import Callable, Sequence
from typing import Any

from evaltui.core.text import one_line
from evaltui.core.values import to_text
from evaltui.traces.messages import Message
from evaltui.traces.readers import (
    anthropic,
    gemini,
    langchain,
    llama_index,
    openai_agents,
    openai_chat,
    openai_items,
    pydantic_ai,
    sharegpt,
    typed_parts,
)
from evaltui.traces.readers.refusals import is_library_object
from evaltui.traces.readers.transcript import Transcript
from evaltui.traces.shapes import UnreadableMessages, word

Reader = Callable[[Transcript, Any], object]

# Forms that no ordinary data takes.
_CERTAIN: tuple[tuple[Callable[[Any], bool], Reader], ...] = (
    (lambda value: isinstance(value, Message), Transcript.add),
    (typed_parts.is_message, typed_parts.add_message),
    (langchain.is_message, langchain.add_message),
    (pydantic_ai.is_message, pydantic_ai.add_message),
    (anthropic.is_response, anthropic.add_response),
    (openai_agents.is_item, openai_agents.add_item),
    (openai_items.is_item, openai_items.add_item),
    (llama_index.is_message, llama_index.add_message),
    (sharegpt.is_message, sharegpt.add_message),
    (gemini.is_content, gemini.add_message),
    (gemini.is_event, gemini.add_event),
    (openai_chat.uses_tools, openai_chat.add_message),
    (lambda value: openai_chat.is_message(value) and is_library_object(value), openai_chat.add_message),
)


def is_certain(value: Any) -> bool:
    """Whether the value is a message in a form that no ordinary data takes."""
    if isinstance(value, str | int | float) or _is_plain(value):
        return False
    return any(fits(value) for fits, _ in _CERTAIN)


def _is_plain(value: Any) -> bool:
    """Whether the value is just a role and a text. Long histories are mostly these, so they skip the readers."""
    if type(value) is not dict or len(value) != 2 or type(value.get("content")) is not str:
        return False
    return type(role := value.get("role")) is str and role in openai_chat.ROLES


def is_pair(value: Any) -> bool:
    """Whether the value is a message in LangChain's form `("user", "Hello")`."""
    return type(value) is tuple and len(value) == 2 and isinstance(value[0], str) and value[0] in openai_chat.ROLES


def is_list(value: Any, *, given: bool = False) -> bool:
    """Whether `value` is meant as messages, even broken ones. What a target is `given` needs less proof."""
    if not isinstance(value, list | tuple) or not value:
        return False
    if all(map(_is_plain, value)) or typed_parts.is_message(value[0]):
        return True
    if not all(
        openai_chat.has_chat_role(entry) or langchain.is_short_message(entry) or is_pair(entry) for entry in value
    ):
        messages = [entry for entry in value if not openai_items.is_unknown_item(entry)]
        if 0 < len(messages) < len(value) and all(map(openai_chat.is_only_message, messages)):
            return True
        return any(map(is_certain, value[:20])) or any(map(is_certain, value[-2:]))
    if all(openai_chat.is_only_message(entry) or langchain.is_short_message(entry) for entry in value):
        return True
    roles = {word(entry, "role") for entry in value if openai_chat.is_message(entry)}
    if given and (roles or all(map(is_pair, value))):
        return True
    is_dialogue = "user" in roles and any(word(entry, "role") == "assistant" for entry in value)
    return is_dialogue or any(map(is_certain, value))


def read_list(entries: Sequence[Any]) -> Transcript:
    transcript = Transcript()
    for number, entry in enumerate(entries, 1):
        if _is_plain(entry):
            transcript.begin(openai_chat.ROLES[entry["role"]], to_text(entry["content"]))
            continue
        if is_pair(entry):
            entry = {"role": entry[0], "content": entry[1]}
        try:
            _reader_of(entry)(transcript, entry)
        except UnreadableMessages as error:
            raise UnreadableMessages(f"message {number}: {error}") from None
    return transcript


def _reader_of(entry: Any) -> Reader:
    for fits, reader in _CERTAIN:
        if fits(entry):
            return reader
    if openai_chat.is_message(entry):
        return openai_chat.add_message
    if langchain.is_short_message(entry):
        return langchain.add_message
    if openai_chat.is_completion(entry):
        return openai_chat.add_completion
    if openai_items.is_unknown_item(entry):
        return openai_items.add_item
    raise UnreadableMessages(
        f'{one_line(to_text(entry), 80)} is no message. Give it "content", and a "role" of system, user, assistant '
        "or tool."
    )
