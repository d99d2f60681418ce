"""Finds tool calls in a target's model calls: a reply asks for a tool, and a later request carries its result."""

import re
from collections.abc import Iterator, Sequence, Set
from typing import Any

from msgspec.structs import replace

from evaltui.results.records import Span
from evaltui.traces.joining import arguments_key, join_calls
from evaltui.traces.messages import Message, ToolCall

# The patterns are not compiled here, since every run imports this module.
# Frameworks get structured output through a tool that is never run: pydantic-ai, ADK, litellm, then instructor,
# Strands and smolagents.
_OUTPUT_NAME = r"final_result(_\w+)?|set_model_response|json_tool_call"
_OUTPUT_DESCRIPTION = (
    r"Correctly extracted `|IMPORTANT: This StructuredOutputTool|Provides a final answer to the given problem"
    r"|The final response which ends this conversation"
)
_CLASS_NAME = r"[A-Z][A-Za-z0-9]*"
_ENDS_THE_LOOP = ("final_answer", "finish", "submit", "done", "respond", "exit_loop")
_ERROR_TEXT = (
    r"""(?i)\A\W*(tool (call |execution )?)?(error|exception|failed|failure|traceback)\b(?! (rate|code|log)s?\b)"""
    r"|\A\W*[\w.]*(Error|Exception)\b[:(]|\A\W*(an? )?(unexpected )?(error|exception) (occurred|was raised)"
    r"|\A\W*(I )?encountered (an )?error|\ATool \S+ (not found|failed)|\ACall id: \S+\nError"
    r"|(Fix the errors? and try again|Please fix your mistakes)\.\s*\Z"
)
_CALL_IN_TEXT = (
    r"(?m)^\W*Action(?: Input)?\W*:|<(code|tool_call|tool_use|function_calls?|invoke)\b|<function=|\[TOOL_CALLS\]"
    r'|```tool_c|\[\[ ## next_tool_name|"(action_input|tool_name|tool_input|tool_calls?)"\s*:'
    r'|"(name|tool|action)"\s*:\s*"[^"]+",\s*"(arguments|args|parameters)"|^(Thought|Code):[\s\S]*?```py'
)
_NEVER_SENT_BACK = "no later request carries its result"


def with_requested_calls(spans: Sequence[Span], hiding_errors: Set[str] = frozenset()) -> tuple[Span, ...]:
    """Add the tool calls that the models asked for, with the results that were sent back in later requests.

    `hiding_errors` has the ids of the model spans whose sender may pass a tool's exception on as ordinary text.
    """
    marked = {span.name for span in spans if span.kind == "tool"}
    calls: list[ToolCall] = []
    asked_by: list[int] = []
    for index, span in enumerate(spans):
        if span.kind == "model" and isinstance(span.output, Message) and span.output.tool_calls:
            for call in _with_results(span, spans, index):
                if call.name in marked or not _is_output(call, span):
                    calls.append(call)
                    asked_by.append(index)
    if not calls:
        return tuple(spans)
    joined, of_calls = join_calls(spans, calls, asked_by)
    recorded = {span.id for span in spans}
    judged = {
        span.id: _with_inferred_outcome(span, spans[index], spans[index].id in hiding_errors)
        for span, index in zip(of_calls, asked_by, strict=True)
        if span.id not in recorded
    }
    return tuple(judged.get(span.id, span) for span in joined)


def offers_tools(span: Span) -> bool:
    """Whether a model span's request has a tool that is more than the form of its answer."""
    return any(not _is_output(ToolCall(tool.get("name", ""), finished=False), span) for tool in _tools(span))


def asks_for_tools_in_text(span: Span) -> bool:
    """Whether a model that was offered no tools seems to call some in its text, as in ReAct or a code agent."""
    reply = span.output
    return isinstance(reply, Message) and not offers_tools(span) and bool(re.search(_CALL_IN_TEXT, reply.content))


def _tools(span: Span) -> Sequence[dict[str, Any]]:
    return span.input.get("tools") or ()


def _is_output(call: ToolCall, request: Span) -> bool:
    description = next((tool.get("description") for tool in _tools(request) if tool.get("name") == call.name), "")
    if re.fullmatch(_OUTPUT_NAME, call.name) or re.match(_OUTPUT_DESCRIPTION, description or ""):
        return True
    choice = request.input.get("tool_choice")
    had_no_choice = choice == call.name or (choice == "required" and len(_tools(request)) == 1)
    return had_no_choice and not call.finished and bool(re.fullmatch(_CLASS_NAME, call.name))


def _with_results(request: Span, spans: Sequence[Span], index: int) -> Iterator[ToolCall]:
    """Yield the calls of a reply, each with its result if a later request has one."""
    earlier = list(_calls_in(request.input.get("messages", ())))
    later = [span for span in spans[index + 1 :] if span.kind == "model"]
    for call in request.output.tool_calls:
        answered = None if call.finished else _sent_back(call, earlier, request, later)
        answered = answered or (None if call.finished else _sent_back_renamed(call, earlier, request, later, spans))
        earlier.append(call)
        if answered:
            yield replace(call, result=answered.result, error=answered.error, finished=True)
        else:  # the next agent may not be shown the handoff that brought it in
            yield replace(call, finished=True) if later and call.name.startswith("transfer_to_") else call


def _sent_back_renamed(
    call: ToolCall, earlier: list[ToolCall], request: Span, later: list[Span], spans: Sequence[Span]
) -> ToolCall | None:
    """Find a call that the framework gave another id. An id that a model gave is that of another call."""
    replies = (span.output for span in spans if span.kind == "model" and isinstance(span.output, Message))
    given = {other.id for reply in replies for other in reply.tool_calls if other.id}
    return _sent_back(replace(call, id=""), earlier, request, later, given) if call.id else None


def _sent_back(
    call: ToolCall, earlier: list[ToolCall], request: Span, later: list[Span], excluded: Set[str] = frozenset()
) -> ToolCall | None:
    """Find a call's result. Some models give no ids, or the same again, so equal calls are told apart by counting."""

    def is_same(other: ToolCall) -> bool:
        if call.id and other.id:  # a result whose call the server keeps has no name
            return other.id == call.id and other.name in (call.name, "unknown")
        return other.name == call.name and other.id not in excluded and arguments_key(other) == arguments_key(call)

    before = sum(map(is_same, earlier))
    for span in later:
        messages = span.input.get("messages", ())
        same = [other for other in _calls_in(messages) if is_same(other)]
        if len(same) > before and same[before].finished:
            return same[before]
        is_newest = same and same[-1].finished and any(other is same[-1] for other in messages[-1].tool_calls)
        if is_newest and len(same) <= before and messages != request.input.get("messages"):  # older turns were cut
            return same[-1]
    return None


def _calls_in(messages: Sequence[Message]) -> Iterator[ToolCall]:
    return (call for message in messages for call in message.tool_calls)


def _with_inferred_outcome(span: Span, request: Span, hides_errors: bool) -> Span:
    """Work out whether a tool call failed, where only the model's requests and replies show it."""
    if not span.finished:
        is_schema = request.input.get("tool_choice") == "required" and re.fullmatch(_CLASS_NAME, span.name)
        if is_schema or span.name in _ENDS_THE_LOOP:
            return replace(span, finished=True, note=_NEVER_SENT_BACK)
        # Its result may have gone straight to the user, or into a prompt as plain text, or it may never have run.
        return replace(span, finished=True, outcome_unknown=True, note=_NEVER_SENT_BACK)
    if span.error is not None or not isinstance(span.output, str):
        return span
    if re.search(_ERROR_TEXT, span.output):
        return replace(span, error=span.output, output=None)
    is_hosted = any(call.finished and call.id == span.call_id for call in request.output.tool_calls)
    is_value = re.fullmatch(r"[-+\d.e]*|[Tt]rue|[Ff]alse|None|null|ok|OK", span.output.strip(' "\n'))
    return replace(span, outcome_unknown=hides_errors and not is_hosted and not is_value)
