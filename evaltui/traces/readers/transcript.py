"""Collects messages in order, and folds each tool result into the call that asked for it."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from evaltui.core.media import as_attachment, may_hold_media, split_media
from evaltui.core.values import to_data, to_text
from evaltui.traces.messages import Message, MessageRole, ParsedOutput, ToolCall
from evaltui.traces.shapes import UnreadableMessages, count, fields_of, parsed, word
from evaltui.traces.thinking import split_thinking

TEXT_PARTS = ("text", "input_text", "output_text")


@dataclass(slots=True)
class Draft:
    """A message that may still gain calls and results."""

    role: MessageRole
    content: str = ""
    id: str = ""
    reasoning: str | None = None
    calls: list[ToolCall] = field(default_factory=list)
    attachments: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    answers_after_calls: bool = False  # text follows its calls, as when the provider ran them itself
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None

    def say(self, text: str, joint: str = "\n") -> None:
        self.content = f"{self.content}{joint}{text}" if self.content and text else self.content or text
        if text and self.calls:
            self.answers_after_calls = True

    def think(self, text: str) -> None:
        self.reasoning = "\n".join(filter(None, (self.reasoning, text))) or None

    def set_tokens(self, usage: Any, input_name: str = "input_tokens", output_name: str = "output_tokens") -> None:
        self.input_tokens, self.output_tokens = count(usage, input_name), count(usage, output_name)

    def note_unknown_fields(self, message: Any, known: Set[str]) -> None:
        """Record the filled fields of an assistant's message that are not `known`, since they may hold tool calls."""
        if self.role == "assistant":
            for name, value in fields_of(message).items():
                is_empty = value is None or (isinstance(value, str | list | tuple | dict) and not value)
                if name not in known and not is_empty and not str(name).startswith("_"):
                    self.unread.append(str(name))

    def require_answer(self, cause: str) -> None:
        """Raise if a response that ended early has neither text, apart from thinking, nor a tool call."""
        if not self.calls and not split_thinking(self.content)[1]:
            raise UnreadableMessages(f"the response has no text and no tool call; {cause}.")

    def message(self) -> Message:
        content, reasoning, attachments = self.content, self.reasoning, tuple(self.attachments)
        if self.role == "assistant":
            thinking, content = split_thinking(content)
            reasoning = f"{reasoning}\n{thinking}" if reasoning and thinking else reasoning or thinking
        if attachments or may_hold_media(content):
            content, in_text = split_media(content, short_ones=self.role != "assistant")
            sources = {as_attachment(attached).source for attached in attachments}
            attachments += tuple(found for found in in_text if found.source not in sources)
            # A message that is only an image is not an empty one.
            content = content or "\n".join(held.placeholder for held in map(as_attachment, attachments) if held.source)
        return Message(self.role, content, tuple(self.calls), reasoning, self.id, attachments, tuple(self.unread))


class Transcript:
    """The messages that a reader has found so far, and the calls among them that still wait for a result."""

    def __init__(self) -> None:
        self.drafts: list[Draft] = []
        self._system: Draft | None = None  # the first system message, which stays when the input is dropped
        self.proposed: dict[str, Any] = {}  # the arguments of output tools, by call id, until they are accepted
        self.tools_in_doubt: tuple[str, ...] = ()  # see `ParsedOutput`
        self._waiting: list[tuple[Draft, int]] = []

    def begin(self, role: MessageRole, content: str = "", id: str = "") -> Draft:
        self.drafts.append(Draft(role, content, id))
        if role == "system":
            self._system = self._system or self.drafts[-1]
        return self.drafts[-1]

    def add(self, message: Message) -> None:
        draft = self.begin(message.role, message.content, message.id)
        draft.reasoning, draft.calls = message.reasoning, list(message.tool_calls)
        draft.attachments, draft.unread = list(message.attachments), list(message.unread)
        self._waiting += [(draft, index) for index, call in enumerate(draft.calls) if not call.finished]

    def call(self, draft: Draft, name: str, args: Any, id: str, error: str | None = None) -> None:
        if not name:
            raise UnreadableMessages("a tool call has no name.")
        args = {} if args is None or args == "" else parsed(args)
        self._waiting.append((draft, len(draft.calls)))
        draft.answers_after_calls = False
        draft.calls.append(ToolCall(name, args, error=error, id=id, finished=False))

    def result(self, id: str, payload: Any, *, failed: bool = False, name: str = "") -> None:
        """Finish the call with this id or, where there are no ids, the first that waits under this name."""
        draft, index = self._take(id, name)
        call = draft.calls[index]
        value = _result_value(payload)
        if failed:
            error = (value is not None and to_text(value)) or "the tool reported an error"
            draft.calls[index] = replace(call, error=error, finished=True)
        else:
            draft.calls[index] = replace(call, result=value, finished=True)

    def _take(self, id: str, name: str) -> tuple[Draft, int]:
        fits = [
            place
            for place, (draft, index) in enumerate(self._waiting)
            if (call := draft.calls[index]).id == id or not (call.id and id)
            if (call.id and id) or name in ("", call.name)
        ]
        if not fits:  # the call was trimmed away or made by an earlier run, but its failure must still count
            self.call(self.begin("assistant"), name or "unknown", None, id)
            return self._waiting.pop()
        latest = self._waiting[fits[-1]][0]  # some models use the same ids again in each message
        return self._waiting.pop(next(place for place in fits if self._waiting[place][0] is latest))

    def messages(self) -> tuple[Message, ...]:
        return tuple(draft.message() for draft in self.drafts)

    def keep_assistant_messages(self) -> None:
        """Drop the prompts from one run of an agent, which has no later turns of the user."""
        self.drafts = [draft for draft in self.drafts if draft.role == "assistant"]

    def drop_input(self, start: int, question: str) -> None:
        """Keep the assistant's messages from `start` on, and the user's later turns.

        A user message amid tool calls is a prompt that the agent wrote to itself, and is dropped.
        """
        kept: list[Draft] = []
        is_users_turn = False
        for draft in self.drafts[start:]:
            if draft.role == "assistant":
                is_users_turn = not draft.calls or draft.answers_after_calls
            if draft.role == "assistant" or (draft.role == "user" and is_users_turn):
                kept.append(draft)
        opening = self.drafts[start - 1] if start else None
        is_dialogue = any(draft.role == "user" for draft in kept)
        if is_dialogue and opening and opening.role == "user" and opening.content.strip() != question.strip():
            kept.insert(0, opening)  # the input was a scenario or a script, so it does not stand for the first turn
        self.drafts = kept

    def conclude(self, final_output: Any) -> None:
        """Make a run's final output the final answer, whatever the model said last."""
        text = to_text(final_output)
        last = self.drafts[-1] if self.drafts else None
        if last and last.role == "assistant" and not last.calls and parsed(last.content) in ("", parsed(text)):
            last.content = text
        else:
            self.begin("assistant", text)

    def as_output(self, *, shows_tools: bool) -> ParsedOutput:
        said = [
            draft
            for draft in self.drafts
            if draft.content or draft.calls or draft.reasoning or draft.attachments or draft.unread
        ]
        if said and said[-1].role == "user" and self.drafts[-1].role == "assistant":
            said.append(self.drafts[-1])  # an empty answer to the last turn must not give way to an earlier answer
        return ParsedOutput(
            tuple(draft.message() for draft in said or self.drafts[-1:]),
            shows_tools,
            next((draft.model for draft in reversed(self.drafts) if draft.model), None),
            _total([draft.input_tokens for draft in self.drafts]),
            _total([draft.output_tokens for draft in self.drafts]),
            self._system.content if self._system else None,
            self.tools_in_doubt,
        )


def _total(counts: list[int | None]) -> int | None:
    known = [tokens for tokens in counts if tokens is not None]
    return sum(known) if known else None


def _result_value(payload: Any) -> Any:
    if isinstance(payload, list | tuple) and payload and all(_is_text_part(part) for part in payload):
        payload = "\n".join(word(part, "text") for part in payload)
    return parsed(payload) if isinstance(payload, str) else to_data(payload)


def _is_text_part(part: Any) -> bool:
    if isinstance(part, Mapping) and not part.keys() <= {"type", "text", "id", "cache_control", "citations"}:
        return False
    return word(part, "type") in TEXT_PARTS and bool(word(part, "text"))
