"""Builds runs by hand, for unit tests of scorers."""

from collections.abc import Iterable, Mapping
from typing import Any

from evaltui.scoring.run import Run
from evaltui.traces.messages import Message, MessageRole, ToolCall, Trajectory, TrajectoryStep
from evaltui.traces.trace import Trace

__all__ = ["create_agent_test_run", "create_test_message", "create_tool_invocation", "create_trajectory_test_run"]


def create_test_message(
    content: str,
    role: MessageRole,
    tool_invocations: Iterable[ToolCall] = (),
    *,
    id: str = "",
    reasoning: str | None = None,
) -> Message:
    """Build a message, with the tool calls that it makes."""
    if role not in ("system", "user", "assistant"):
        raise ValueError(
            f'role must be "system", "user" or "assistant", not {role!r}. A tool\'s result goes in its invocation.'
        )
    return Message(role, content, tuple(tool_invocations), reasoning, id)


def create_tool_invocation(
    tool_call_id: str, tool_name: str, args: Any, result: Any = None, error: str | None = None, *, finished: bool = True
) -> ToolCall:
    """Build a tool call with its result or error. `finished=False` makes one that never returned."""
    return ToolCall(tool_name, args, result, error, tool_call_id, finished)


def create_agent_test_run(*, input_messages: Any = (), output: Any = "", **run_fields: Any) -> Run:
    """Build a run whose tool calls can be seen, so an `output` without calls means that none was made."""
    defaults: dict[str, Any] = {"input": input_messages or None, "trace": Trace(tool_evidence="all")}
    return Run(output="" if isinstance(output, list | tuple) and not output else output, **defaults | run_fields)


def create_trajectory_test_run(
    trajectory: Trajectory | Iterable[TrajectoryStep | ToolCall | Mapping[str, Any] | str], **run_fields: Any
) -> Run:
    """Build a run that took these steps. A name stands for a tool call, and a dict for `TrajectoryStep`'s fields."""
    if not isinstance(trajectory, Trajectory):
        trajectory = Trajectory(tuple(map(_as_step, trajectory)))
    trace = Trace.of_steps(trajectory.steps, total_tokens=trajectory.total_tokens)
    defaults: dict[str, Any] = {"trace": trace, "latency_ms": trajectory.total_duration_ms}
    return create_agent_test_run(**defaults | run_fields)


def _as_step(step: TrajectoryStep | ToolCall | Mapping[str, Any] | str) -> TrajectoryStep:
    if isinstance(step, TrajectoryStep):
        return step
    if isinstance(step, Mapping):
        children = tuple(map(_as_step, step.get("children", ())))
        fields: dict[str, Any] = {"step_type": "tool_call", **step, "children": children}
        return TrajectoryStep(**fields)
    return TrajectoryStep.of_call(ToolCall(step) if isinstance(step, str) else step)
