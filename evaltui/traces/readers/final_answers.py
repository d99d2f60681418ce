"""Takes the final answer from the results of CrewAI, DSPy and smolagents. Their tool calls are not read."""

from typing import Any

from evaltui.core.values import to_text
from evaltui.traces.readers.transcript import Transcript
from evaltui.traces.shapes import UnreadableMessages, count, get, is_instance

_DSPY_THINKING = ("reasoning", "rationale", "final_reasoning")
_DSPY_WORKINGS = (*_DSPY_THINKING, "trajectory", "context", "passages", "termination_reason")


def is_crewai_result(value: Any) -> bool:
    return is_instance(value, "crewai", "CrewOutput", "TaskOutput", "LiteAgentOutput")


def add_crewai_result(transcript: Transcript, result: Any) -> None:
    answers = (get(result, name) for name in ("pydantic", "json_dict", "raw"))
    _conclude(transcript, next((answer for answer in answers if answer is not None), None))
    if count(usage := get(result, "token_usage"), "prompt_tokens"):
        transcript.drafts[-1].set_tokens(usage, "prompt_tokens", "completion_tokens")


def is_dspy_result(value: Any) -> bool:
    return is_instance(value, "dspy", "Prediction")


def add_dspy_result(transcript: Transcript, prediction: Any) -> None:
    """Add the answer: the one output field, or an object of several, without those that show how it was found."""
    fields = dict(prediction.items())
    if "termination_reason" in fields:  # ReAct's record of its turns
        fields.pop("history", None)
    outputs = {name: value for name, value in fields.items() if name not in _DSPY_WORKINGS}
    if not outputs and len(fields) == 1:
        outputs = fields
    _conclude(transcript, next(iter(outputs.values())) if len(outputs) == 1 else outputs or None)
    for name in _DSPY_THINKING:
        if fields.get(name) and name not in outputs:
            transcript.drafts[-1].think(to_text(fields[name]))


def is_smolagents_result(value: Any) -> bool:
    return is_instance(value, "smolagents", "RunResult")


def add_smolagents_result(transcript: Transcript, result: Any) -> None:
    _conclude(transcript, result.output)
    transcript.drafts[-1].set_tokens(result.token_usage)


def _conclude(transcript: Transcript, answer: Any) -> None:
    if answer is None:
        raise UnreadableMessages("the run ended with no final output.")
    transcript.conclude(answer)
