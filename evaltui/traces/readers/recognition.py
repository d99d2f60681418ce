"""Decides which framework made a value, if any did. None means that it is ordinary data."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from evaltui.core.values import to_text
from evaltui.traces.messages import Message, ParsedOutput
from evaltui.traces.readers import (
    anthropic,
    bedrock_responses,
    final_answers,
    gemini,
    langchain,
    lists,
    llama_index,
    ollama,
    openai_agents,
    openai_chat,
    openai_responses,
    pydantic_ai,
)
from evaltui.traces.readers.content import add_content
from evaltui.traces.readers.history import repeats_question, start_of_output, tools_in_doubt
from evaltui.traces.readers.media import attachments_in, is_media
from evaltui.traces.readers.refusals import (
    is_library_object,
    is_stream_event,
    refuse_library_object,
    refuse_opaque,
    refuse_stream,
)
from evaltui.traces.readers.requests import read_request
from evaltui.traces.readers.transcript import Transcript
from evaltui.traces.shapes import UnreadableMessages, filled_fields, get, is_instance, word

# For each kind of result: the test for it, its reader, and whether it shows every tool call.
_RESULTS = (
    (final_answers.is_crewai_result, final_answers.add_crewai_result, False),
    (final_answers.is_dspy_result, final_answers.add_dspy_result, False),
    (final_answers.is_smolagents_result, final_answers.add_smolagents_result, False),
    (llama_index.is_result, llama_index.add_result, False),
    (bedrock_responses.is_strands_result, bedrock_responses.add_strands_result, False),
    (openai_chat.is_completion, openai_chat.add_completion, False),
    (openai_responses.is_response, openai_responses.add_response, False),
    (anthropic.is_response, anthropic.add_response, False),
    (gemini.is_response, gemini.add_response, False),
    (bedrock_responses.is_response, bedrock_responses.add_response, False),
    (ollama.is_response, ollama.add_response, False),
    (pydantic_ai.is_result, pydantic_ai.add_result, True),
    (openai_agents.is_result, openai_agents.add_result, True),
)
_WHOLE_RUNS = (
    *(final_answers.is_crewai_result, final_answers.is_dspy_result, final_answers.is_smolagents_result),
    *(llama_index.is_result, pydantic_ai.is_result, openai_agents.is_result),
)
_CALL_FIELD = re.compile("tool|function|^calls?$|^parts$", re.IGNORECASE)
_REQUEST_FIELDS = {"messages", "system", "model", "tools", "tool_choice", "temperature", "max_tokens", "thread_id"}
_REQUEST_FIELDS |= {"modelId", "toolConfig", "inferenceConfig"}
_REQUEST_FIELDS |= {"contents", "systemInstruction", "system_instruction", "generationConfig"}


def recognise_input(value: Any) -> tuple[Message, ...] | None:
    if lists.is_list(value, given=True):
        return lists.read_list(value).messages()
    if lists.is_certain(value) or openai_chat.is_only_message(value):
        return lists.read_list([value]).messages()
    is_request = isinstance(value, Mapping) and value.keys() <= _REQUEST_FIELDS
    if is_request and lists.is_list(value.get("contents", value.get("messages")), given=True):
        return read_request(value)
    return None


def recognise_output(value: Any, history: Sequence[Message]) -> ParsedOutput | None:
    try:
        output = _read_sequence(value, history) if isinstance(value, list | tuple) else _read_object(value, history)
        if output is None:
            refuse_opaque(value)
            _refuse_nested_run(value)
            if unread := _unknown_call_fields(value):
                return ParsedOutput((Message("assistant", to_text(value), unread=unread),))
        return output
    except UnreadableMessages as error:
        raise UnreadableMessages(f"The target's output cannot be read: {error}") from None


def _refuse_nested_run(data: Any, depth: int = 0) -> None:
    """Refuse data that holds a framework's whole run, whose dump would pass for the answer with its prompts."""
    if depth < 3 and isinstance(data, Mapping | list | tuple):
        for member in data.values() if isinstance(data, Mapping) else data:
            if is_library_object(member) and any(fits(member) for fits in _WHOLE_RUNS):
                raise UnreadableMessages(f"it holds a whole {type(member).__name__}. Return that alone, or its answer.")
            _refuse_nested_run(member, depth + 1)


def _unknown_call_fields(data: Any) -> tuple[str, ...]:
    """Return the fields named like tool calls in an assistant's message that is scored as data for its extra fields."""
    message = data[-1] if isinstance(data, list | tuple) and data else data
    if word(message, "role") != "assistant":
        return ()
    return tuple(sorted(name for name in filled_fields(message) if _CALL_FIELD.search(name) and get(message, name)))


def _read_object(value: Any, history: Sequence[Message]) -> ParsedOutput | None:
    for fits, read, shows_tools in _RESULTS:
        if fits(value):
            transcript = Transcript()
            read(transcript, value)
            if transcript.drafts and transcript.drafts[0].role != "assistant":  # Gemini's SDK may repeat the prompt
                _drop_input(transcript, history)
            return transcript.as_output(shows_tools=shows_tools)
    is_binary = isinstance(value, bytes | bytearray) or is_library_object(value)
    if is_binary and (is_media(value) or is_instance(value, "openai", "ImagesResponse")):
        transcript = Transcript()
        transcript.begin("assistant").attachments += attachments_in(value)
        return transcript.as_output(shows_tools=False)
    refuse_stream(value)
    if lists.is_certain(value) or (openai_chat.is_only_message(value) and word(value, "role") == "assistant"):
        transcript = lists.read_list([value])
        transcript.keep_assistant_messages()
        has_answer = any(draft.content or draft.calls or draft.attachments for draft in transcript.drafts)
        if not isinstance(value, Message) and not has_answer:
            raise UnreadableMessages("it is one message, with no text and no tool call from the assistant.")
        return _with_answer(transcript).as_output(shows_tools=False)
    state = langchain.state_of(value)
    refuse_library_object(state)
    return _read_state(state, history)


def _read_sequence(entries: Sequence[Any], history: Sequence[Message]) -> ParsedOutput | None:
    if not entries:
        return None
    if is_stream_event(entries[0]) or (len(entries) > 1 and word(entries[-1], "type") == "AIMessageChunk"):
        raise UnreadableMessages("it is a list of a stream's chunks. Return their joined text, or the final response.")
    if all(map(anthropic.is_block, entries)):
        transcript = Transcript()
        add_content(transcript, "assistant", entries)
        return transcript.as_output(shows_tools=False)
    if all(is_instance(entry, "google", "Part") for entry in entries):
        entries = [{"role": "model", "parts": entries}]
        return lists.read_list(entries).as_output(shows_tools=False)
    if not lists.is_list(entries):
        if any(fits(entries[0]) for fits, _, _ in _RESULTS):
            raise UnreadableMessages("it is a list of responses or of a stream's chunks. Return the last, or the text.")
        for entry in entries:
            refuse_library_object(entry)
        return None
    transcript = lists.read_list(entries)
    is_prompt = all(draft.role != "assistant" for draft in transcript.drafts)
    if is_prompt and not any(map(lists.is_certain, entries)) and not repeats_question(transcript.messages(), history):
        return None  # a target whose job is to write prompts
    _drop_input(transcript, history)
    one_response = all(map(openai_responses.is_model_output, entries))
    return _with_answer(transcript).as_output(shows_tools=not one_response)


def _read_state(state: Any, history: Sequence[Message]) -> ParsedOutput | None:
    """Read a graph's state, or a service's reply that holds the conversation under `messages`."""
    entries = get(state, "messages")
    if not lists.is_list(entries) and not (isinstance(entries, list) and entries and all(map(lists.is_pair, entries))):
        return None
    transcript = lists.read_list(entries)
    is_ours = filled_fields(state) <= {"messages", "structured_response"} or any(map(lists.is_certain, entries))
    if not is_ours and not repeats_question(transcript.messages(), history):
        return None
    _drop_input(transcript, history)
    langchain.conclude(transcript, state)
    return _with_answer(transcript, " If the answer is in another field, return that field.").as_output(
        shows_tools=True
    )


def _drop_input(transcript: Transcript, history: Sequence[Message]) -> None:
    """Drop the messages that repeat the input. With no input, the transcript is the whole conversation."""
    if history:
        question = next((message.content for message in reversed(history) if message.role == "user"), "")
        messages = transcript.messages()
        start = start_of_output(messages, history)
        transcript.drop_input(start, question)
        transcript.tools_in_doubt = tools_in_doubt(messages, history, start)


def _with_answer(transcript: Transcript, hint: str = "") -> Transcript:
    if not any(draft.role == "assistant" for draft in transcript.drafts):
        raise UnreadableMessages(f"it has no assistant message after the question.{hint}")
    return transcript
