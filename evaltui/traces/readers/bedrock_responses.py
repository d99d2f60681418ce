"""Reads a response of Amazon Bedrock's Converse API, and the result of a Strands agent."""

from typing import Any

from evaltui.traces.readers import openai_chat
from evaltui.traces.readers.transcript import Transcript
from evaltui.traces.shapes import count, get, has, is_instance, members, word


def is_response(value: Any) -> bool:
    return bool(word(value, "stopReason")) and has(get(value, "output"), "message")


def add_response(transcript: Transcript, response: Any) -> None:
    _add_reply(transcript, get(response, "output", "message"), word(response, "stopReason"))
    _add_usage(transcript, get(response, "usage"))


def is_strands_result(value: Any) -> bool:
    return is_instance(value, "strands", "AgentResult")


def add_strands_result(transcript: Transcript, result: Any) -> None:
    if get(result, "structured_output") is None:
        _add_reply(transcript, result.message, result.stop_reason)
    else:
        transcript.conclude(result.structured_output)
    # `accumulated_usage` would also count the agent's earlier invocations.
    if invocations := members(result.metrics, "agent_invocations"):
        _add_usage(transcript, invocations[-1].usage)


def _add_reply(transcript: Transcript, message: Any, stop: str) -> None:
    draft = openai_chat.add_spoken_message(transcript, message, "assistant")
    if stop not in ("end_turn", "stop_sequence"):
        draft.require_answer(f'its stopReason is "{stop}"')
    if stop == "malformed_tool_use":
        draft.unread.append(stop)


def _add_usage(transcript: Transcript, usage: Any) -> None:
    draft = transcript.drafts[-1]
    draft.set_tokens(usage, "inputTokens", "outputTokens")
    total = count(usage, "totalTokens")
    if draft.input_tokens is not None and total:  # `inputTokens` leaves out what was cached, and the total does not
        draft.input_tokens = max(draft.input_tokens, total - (draft.output_tokens or 0))
