"""Decides which framework made a value, if any did. None means that it is ordinary data."""

from collections.abc import Mapping, Sequence
from typing import Any

from evaltui.base.values import to_text
from evaltui.messages import anthropic, langchain, lists, openai_agents, openai_chat, openai_responses, pydantic_ai
from evaltui.messages.content import add_content
from evaltui.messages.history import repeats_question, start_of_output
from evaltui.messages.shapes import UnreadableMessages, filled_fields, get, word
from evaltui.messages.transcript import Transcript
from evaltui.messages.types import Message, Reading

# How to know each, how to read it, and whether it shows every tool call.
_RESULTS = (
    (openai_chat.is_completion, openai_chat.add_completion, False),
    (openai_responses.is_response, openai_responses.add_response, False),
    (anthropic.is_response, anthropic.add_response, False),
    (pydantic_ai.is_result, pydantic_ai.add_result, True),
    (openai_agents.is_result, openai_agents.add_result, True),
)
_REQUEST_FIELDS = {"messages", "system", "model", "tools", "tool_choice", "temperature", "max_tokens", "thread_id"}
_OPAQUE_DEPTH = 3  # of containers, which may hold themselves
_STREAM_EVENTS = ("chat.completion.chunk", "response.created", "message_start")


def recognise_input(value: Any) -> tuple[Message, ...] | None:
    if lists.is_list(value, given=True):
        return lists.read_list(value).messages()
    if lists.is_certain(value) or openai_chat.is_only_message(value):
        return lists.read_list([value]).messages()
    if (
        isinstance(value, Mapping)
        and value.keys() <= _REQUEST_FIELDS
        and lists.is_list(get(value, "messages"), given=True)
    ):
        system = [{"role": "system", "content": value["system"]}] if value.get("system") else []
        return lists.read_list([*system, *value["messages"]]).messages()
    return None


def recognise_output(value: Any, history: Sequence[Message]) -> Reading | None:
    try:
        reading = _read_sequence(value, history) if isinstance(value, list | tuple) else _read_object(value, history)
        if reading is None:
            _refuse_opaque(value)
        return reading
    except UnreadableMessages as error:
        raise UnreadableMessages(f"The target's output cannot be read: {error}") from None


def _read_object(value: Any, history: Sequence[Message]) -> Reading | None:
    for fits, read, shows_tools in _RESULTS:
        if fits(value):
            transcript = Transcript()
            read(transcript, value)
            return transcript.reading(shows_tools=shows_tools)
    _refuse_stream(value)
    if lists.is_certain(value) or (openai_chat.is_only_message(value) and word(value, "role") == "assistant"):
        transcript = lists.read_list([value])
        transcript.drop_input()
        if not isinstance(value, Message) and not any(draft.content or draft.calls for draft in transcript.drafts):
            raise UnreadableMessages("it is one message, with no text and no tool call from the assistant.")
        return _checked(transcript).reading(shows_tools=False)
    return _read_state(langchain.state_of(value), history)


def _refuse_opaque(value: Any, depth: int = 0) -> None:
    """Its `repr` is not its answer, and would pass every check for what must not be said."""
    if isinstance(value, Mapping | list | tuple):
        for member in value.values() if isinstance(value, Mapping) else value:
            if depth < _OPAQUE_DEPTH and not isinstance(member, str | int | float | None):
                _refuse_stream(member)
                _refuse_opaque(member, depth + 1)
    elif isinstance(value, bytes | bytearray | BaseException) or (
        (text := to_text(value)).startswith("<") and text == repr(value)
    ):
        raise UnreadableMessages(
            f"{type(value).__name__} is neither text nor data. Return its text, a dict, a dataclass or messages."
        )


def _read_sequence(entries: Sequence[Any], history: Sequence[Message]) -> Reading | None:
    if not entries:
        return None
    if _is_stream_event(entries[0]) or (len(entries) > 1 and word(entries[-1], "type") == "AIMessageChunk"):
        raise UnreadableMessages("it is a list of a stream's chunks. Return their joined text, or the final response.")
    if all(map(anthropic.is_block, entries)):
        transcript = Transcript()
        add_content(transcript, "assistant", entries)
        return transcript.reading(shows_tools=False)
    if not lists.is_list(entries):
        return None
    transcript = lists.read_list(entries)
    is_prompt = all(draft.role != "assistant" for draft in transcript.drafts)
    if is_prompt and not any(map(lists.is_certain, entries)) and not repeats_question(transcript.messages(), history):
        return None  # a target whose job is to write prompts
    _cut(transcript, history)
    one_response = all(map(openai_responses.is_model_output, entries))
    return _checked(transcript).reading(shows_tools=not one_response)


def _read_state(state: Any, history: Sequence[Message]) -> Reading | None:
    """A graph's state, or a service's reply that holds the conversation under `messages`."""
    entries = get(state, "messages")
    if not lists.is_list(entries) and not (isinstance(entries, list) and entries and all(map(lists.is_pair, entries))):
        return None
    transcript = lists.read_list(entries)
    is_ours = filled_fields(state) <= {"messages", "structured_response"} or any(map(lists.is_certain, entries))
    if not is_ours and not repeats_question(transcript.messages(), history):
        return None
    _cut(transcript, history)
    langchain.conclude(transcript, state)
    return _checked(transcript, " If the answer is in another field, return that field.").reading(shows_tools=True)


def _cut(transcript: Transcript, history: Sequence[Message]) -> None:
    if history:  # with no input, the transcript is all that there is of the conversation
        transcript.drop_input(start_of_output(transcript.messages(), history))


def _checked(transcript: Transcript, hint: str = "") -> Transcript:
    if not any(draft.role == "assistant" for draft in transcript.drafts):
        raise UnreadableMessages(f"it has no assistant message after the question.{hint}")
    return transcript


def _is_stream_event(value: Any) -> bool:
    return word(value, "object") in _STREAM_EVENTS or word(value, "type") in _STREAM_EVENTS[1:]


def _refuse_stream(value: Any) -> None:
    kind = type(value)
    if hasattr(kind, "__await__"):
        raise UnreadableMessages(f"it is a {kind.__name__} that was never awaited. Add the missing `await`.")
    unopened = kind.__name__.endswith(("StreamManager", "GeneratorContextManager"))
    if unopened or hasattr(kind, "__next__") or hasattr(kind, "__aiter__") or _is_stream_event(value):
        raise UnreadableMessages(
            f"it is a stream ({kind.__name__}). Read it to its end, and return the text or the final response."
        )
