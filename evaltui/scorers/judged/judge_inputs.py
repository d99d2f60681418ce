"""Finds what a judge is shown: context, ground truth and conversation."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from evaltui.core.values import to_text
from evaltui.scorers.code.comparing import as_data
from evaltui.scorers.factory import FromRun, expectation, is_blank, missing_evidence, present
from evaltui.scoring.run import Run, view_of
from evaltui.traces.messages import Message, ToolCall

ContextSource = str | Sequence[Any] | FromRun | None


def context_reader(given: ContextSource, from_call: Callable[[ToolCall], list[str]]) -> Callable[[Run], list[str]]:
    """Reads the context given to the scorer, else the case's, else what the tools returned.

    An empty list means that the target retrieved nothing. Where that cannot be known, there is no evidence.
    """
    if given is not None:
        return expectation(given, "context", pieces, empty_is_missing=not callable(given))

    def read(run: Run) -> list[str]:
        unseen = without_seen_result(run)
        calls = (call for call in view_of(run).tool_calls if call.id not in unseen)
        found = pieces(run.context) or [piece for call in calls for piece in from_call(call)]
        if not found and is_blank(run.context) and (unseen or not run.tools_visible):
            missing_evidence("this case has no context, and no tool result was seen; pass context= to the scorer")
        return found

    return read


def pieces(context: Any) -> list[str]:
    """Split a value into texts: one for each entry of a list, or of a cell that holds a JSON list."""
    if isinstance(context, str) and isinstance(data := as_data(context), list):
        context = data
    elif isinstance(context, set | frozenset) or hasattr(context, "tolist"):
        context = as_data(context)
    elif hasattr(context, "__next__"):
        context = list(context)
    entries = context if isinstance(context, list | tuple) else [context]
    texts = (getattr(entry, "page_content", entry) for entry in entries)  # a LangChain Document
    return [text for content in texts if not is_blank(content) and (text := to_text(content)) not in ("{}", "[]")]


def retrieved(call: ToolCall) -> list[str]:
    return [] if call.failed else pieces(call.result)


def observed(call: ToolCall) -> list[str]:
    """Describe tool results, each with its call, since "no such member" or an empty list says nothing alone."""
    return [call_text(call)] if call.finished else []


def without_seen_result(run: Run) -> set[str]:
    """Return the ids of the calls that a model asked for, and whose results no model was sent."""
    return {span.call_id for span in run.spans if span.outcome_unknown and span.output is None and span.call_id}


def call_text(call: ToolCall, *, result_seen: bool = True) -> str:
    outcome = f"returned {to_text(call.result)}" if call.finished else "never finished"
    outcome = outcome if result_seen else "was asked for, and its result is unknown"
    return f"{call.name}({to_text(call.args)}) {outcome if call.error is None else f'failed: {call.error}'}"


def truth_text(run: Run) -> str:
    return to_text(present(run.ground_truth, "ground truth"))


def optional_text(value: Any) -> str | None:
    return None if is_blank(value) else to_text(value)


def question(run: Run) -> str:
    return present(run.input_text, "question")


def transcript(messages: Iterable[Message]) -> list[str] | None:
    return [
        f"{message.role}: {message.content}" for message in messages if message.content and message.role != "system"
    ] or None


def earlier_turns(messages: Sequence[Message]) -> Sequence[Message]:
    """All that came before the last question."""
    last = max((index for index, message in enumerate(messages) if message.role == "user"), default=0)
    return messages[:last]


def everything_said(run: Run) -> list[str]:
    return [message.content for message in run.output_messages if message.content.strip()]


def background(run: Run) -> dict[str, Any]:
    """What a judge of the answer is also shown, by its label in the request. What the run lacks is None."""
    return {
        "earlier_conversation": transcript(earlier_turns(run.messages)),
        "question": optional_text(run.input_text),
        "context": pieces(run.context) or None,
        "ground_truth": optional_text(run.ground_truth),
    }
