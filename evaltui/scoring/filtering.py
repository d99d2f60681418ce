"""`filter_run`: shows a scorer only part of a run."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from evaltui.core.errors import SuiteError
from evaltui.scoring.run import Run, view_of
from evaltui.traces.joining import pair_calls
from evaltui.traces.messages import Conversation, Message
from evaltui.traces.reading import without_closing_turns
from evaltui.traces.trace import MARK, Trace, call_of, without

_PART_TYPES = {"text": "content", "reasoning": "reasoning", "tool-invocation": "tool_calls", "tool_call": "tool_calls"}


def filter_run(
    *,
    part_types: Sequence[str] | None = None,
    tool_names: Sequence[str | Callable[..., Any]] | None = None,
    max_remembered_messages: int = 0,
    max_output_messages: int = 0,
    drop_request_context: bool = False,
    drop_expected_trajectory: bool = False,
    drop_ground_truth: bool = False,
) -> Callable[[Run], Run]:
    """Return a `prepare_run` that keeps or drops whole messages of the history and the output.

    `part_types` keeps messages that have a "text", "reasoning" or "tool_call" part. `tool_names` drops messages that
    call tools, unless one of the names starts with a listed prefix. The limits then keep the last N (0: all).
    System prompts and the questions always stay. A call that only `@tool` saw counts as a message of its own.
    """
    parts = _part_fields(_prefixes("part_types", part_types))
    tools = _prefixes("tool_names", tool_names)
    for limit in (max_remembered_messages, max_output_messages):
        if type(limit) is not int or limit < 0:
            raise SuiteError(f"a limit of filter_run must be a whole number from 0 (no limit) up, not {limit!r}.")
    drops = {
        "request_context": drop_request_context,
        "expected_trajectory": drop_expected_trajectory,
        "ground_truth": drop_ground_truth,
    }
    cleared = {name: None for name, dropped in drops.items() if dropped}

    def wanted(message: Message) -> bool:
        if parts and not any(getattr(message, field) for field in parts):
            return False
        return not (tools and message.tool_calls) or any(call.name.startswith(tools) for call in message.tool_calls)

    def dropped(messages: Sequence[Message], candidates: list[int], limit: int) -> set[int]:
        return set(candidates) - set([index for index in candidates if wanted(messages[index])][-limit:])

    def prepare(run: Run) -> Run:
        given, added = run.input_messages, _one_message_per_recorded_call(run)
        question = max((index for index, message in enumerate(given) if message.role == "user"), default=len(given))
        history = [index for index, message in enumerate(given[:question]) if message.role != "system"]
        answers = [index for index, message in enumerate(added) if message.role == "assistant" and not message.unread]
        forgotten = dropped(given, history, max_remembered_messages)
        hidden = dropped(added, answers, max_output_messages)
        changes: dict[str, Any] = dict(cleared)
        if forgotten:
            changes["history"] = ()
            changes["input"] = [message for index, message in enumerate(given) if index not in forgotten]
        if forgotten or hidden:
            kept = Conversation(message for index, message in enumerate(added) if index not in hidden)
            said = view_of(run).parsed.messages
            is_plain_answer = len(said) == 1 and not said[0].tool_calls and not view_of(run).parsed.shows_tools
            if not (is_plain_answer and len(added) - 1 not in hidden):  # which keeps its own type
                changes["output"] = kept
            changes["trace"] = _trace_without(run, added, hidden)
        return run.replace(**changes)

    return prepare


def name_of_tool(tool: Any) -> Any:
    """Return the name under which a function or a framework's tool object is called, or else the value itself."""
    if mark := getattr(tool, MARK, None):  # set by `@tool` and `@step`, which may rename it
        return mark[1]
    return getattr(tool, "name", None) or getattr(tool, "__name__", tool)


def _prefixes(option: str, given: Iterable[Any] | None) -> tuple[str, ...]:
    if given is None:
        return ()
    listed = [given] if isinstance(given, str) or callable(given) else given
    names = tuple(name_of_tool(tool) for tool in listed)
    if not names or not all(isinstance(name, str) and name for name in names):
        raise SuiteError(f"{option} of filter_run must list at least one name, not {given!r}. Leave it out for all.")
    return names


def _part_fields(prefixes: tuple[str, ...]) -> set[str]:
    for prefix in prefixes:
        if not any(part.startswith(prefix) for part in _PART_TYPES):
            raise SuiteError(f'no part type starts with "{prefix}". Use "text", "reasoning" or "tool_call".')
    return {field for part, field in _PART_TYPES.items() if part.startswith(prefixes)}


def _one_message_per_recorded_call(run: Run) -> list[Message]:
    messages: list[Message] = []
    for message in without_closing_turns(run.new_messages):
        if message.tool_calls and message.tool_calls is view_of(run).unreturned_calls:
            messages.extend(Message("assistant", tool_calls=(call,)) for call in message.tool_calls)
        else:
            messages.append(message)
    return messages


def _trace_without(run: Run, messages: list[Message], hidden: set[int]) -> Trace:
    """Drop the spans of the hidden messages' calls."""
    view = view_of(run)
    calls = [(index in hidden, call) for index, message in enumerate(messages) for call in message.tool_calls]
    tools = {index: call_of(span) for index, span in enumerate(view.spans) if span.kind == "tool"}
    pairs = pair_calls({number: call for number, (_, call) in enumerate(calls)}, tools)
    dropped = {view.spans[index].id for number, index in pairs.items() if calls[number][0]}
    spans = tuple(without(view.spans, dropped))
    return replace(run.trace, spans=spans, tool_evidence=view.tool_evidence, total_tokens=view.total_tokens)
