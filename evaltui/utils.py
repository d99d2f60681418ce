"""Picks messages and tool calls out of what any target was given or returned.

Each function takes `run.input` or `run.output`, or the `Run` itself. In a scorer, those that read tool calls also see
the calls that `@tool` recorded, and end the step without evidence where calls cannot be seen.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from evaltui.context.call import current
from evaltui.scorers.judged.judge_inputs import earlier_turns, transcript
from evaltui.scoring.pipeline import ScorerCall
from evaltui.scoring.run import Run
from evaltui.traces.messages import Conversation, Message, Trajectory, TrajectoryStep
from evaltui.traces.reading import read_input, read_output
from evaltui.traces.shapes import get, word

__all__ = [
    "ExtractedToolCalls",
    "ToolCallInfo",
    "ToolResultInfo",
    "extract_agent_response_messages",
    "extract_input_messages",
    "extract_tool_calls",
    "extract_tool_results",
    "extract_trajectory",
    "get_assistant_message_from_run_output",
    "get_combined_system_prompt",
    "get_conversation_history_from_run_input",
    "get_reasoning_from_run_output",
    "get_system_messages_from_run_input",
    "get_user_message_from_run_input",
]


class ToolCallInfo(NamedTuple):
    tool_name: str
    tool_call_id: str
    message_index: int  # among the assistant's messages
    invocation_index: int


class ExtractedToolCalls(NamedTuple):
    tools: list[str]
    tool_call_infos: list[ToolCallInfo]


class ToolResultInfo(NamedTuple):
    tool_name: str
    tool_call_id: str
    args: Any
    result: Any


def get_user_message_from_run_input(input: Any) -> str | None:
    """Return the first user message. In structured input: `prompt`, `text`, `content`, `input` or `user`."""
    given = input.input if isinstance(input, Run) else input
    if not isinstance(given, str) and _given_messages(given) is None:
        for name in ("prompt", "text", "content", "input", "user"):
            if text := word(given, name):
                return text
    return next((message.content or None for message in _input(given) if message.role == "user"), None)


def get_assistant_message_from_run_output(output: Any) -> str | None:
    """Return the last assistant message that has text. In structured output, `text` or `content`."""
    returned = output.output if isinstance(output, Run) else output
    text = word(returned, "text") or word(returned, "content")
    from evaltui.traces.readers.recognition import recognise_output

    if text and recognise_output(returned, ()) is None:
        return text
    return next((message.content for message in reversed(_output(output)) if message.content), None)


def get_system_messages_from_run_input(input: Any) -> list[str]:
    return [message.content for message in _input(input) if message.role == "system" and message.content]


def get_combined_system_prompt(input: Any) -> str:
    return "\n\n".join(get_system_messages_from_run_input(input))


def get_conversation_history_from_run_input(input: Any, max_messages: int = 10) -> str | None:
    """Return the latest messages before the last question, as `role: text` lines."""
    messages = input.messages if isinstance(input, Run) else _input(input)
    lines = transcript(earlier_turns(messages)) or []
    return "\n".join(lines[max(len(lines) - max_messages, 0) :]) or None


def get_reasoning_from_run_output(output: Any) -> str | None:
    """Return the first reasoning that the assistant showed."""
    return next((message.reasoning for message in _output(output) if message.reasoning), None)


def extract_input_messages(input: Any) -> list[str]:
    return [message.content for message in _input(input)]


def extract_agent_response_messages(output: Any) -> list[str]:
    return [message.content for message in _output(output)]


def extract_tool_calls(output: Any) -> ExtractedToolCalls:
    """Return the tools' names in order, with repeats and failed calls, and where each call is."""
    infos = [
        ToolCallInfo(call.name, call.id, message_index, invocation_index)
        for message_index, message in enumerate(_with_calls(output))
        for invocation_index, call in enumerate(message.tool_calls)
    ]
    return ExtractedToolCalls([info.tool_name for info in infos], infos)


def extract_tool_results(output: Any) -> list[ToolResultInfo]:
    """Return the calls that returned something."""
    calls = (call for message in _with_calls(output) for call in message.tool_calls)
    return [ToolResultInfo(call.name, call.id, call.args, call.result) for call in calls if call.result is not None]


def extract_trajectory(output: Any) -> Trajectory:
    if isinstance(output, Trajectory):
        return output
    if isinstance(output, Run):
        return output.trajectory
    calls = (call for message in _with_calls(output) for call in message.tool_calls)
    return Trajectory(tuple(map(TrajectoryStep.of_call, calls)))


def _given_messages(input: Any) -> tuple[Message, ...] | None:
    listed = get(input, "messages")
    from evaltui.traces.readers.recognition import recognise_input

    return recognise_input(input) or (recognise_input(listed) if isinstance(listed, list | tuple) else None)


def _input(input: Any) -> tuple[Message, ...]:
    given = input.input if isinstance(input, Run) else input
    if isinstance(given, list | tuple | Mapping) and not given:
        return ()
    return _given_messages(given) or read_input(given)


def _output(output: Any) -> tuple[Message, ...]:
    if isinstance(output, Run):
        return output.output_messages
    if output is None or (isinstance(output, list | tuple) and not output):
        return ()
    if (run := _run_that_returned(output)) is not None:
        return run.output_messages
    messages = read_output(output).messages
    if not isinstance(output, Conversation):
        from evaltui.traces.readers.history import start_of_last_turn

        messages = messages[start_of_last_turn(messages) :]
    return tuple(message for message in messages if message.role == "assistant")


def _with_calls(output: Any) -> tuple[Message, ...]:
    run = output if isinstance(output, Run) else _run_that_returned(output)
    if run is None:
        return _output(output)
    _ = run.tool_calls  # which ends the step without evidence where calls cannot be seen
    return run.output_messages


def _run_that_returned(output: Any) -> Run | None:
    """Find the run behind `ctx.run.output` in the calling step. Its text alone would show no tool calls."""
    context = current.get()
    run = context.ctx.run if isinstance(context, ScorerCall) else None
    return run if run is not None and run.output is output else None
