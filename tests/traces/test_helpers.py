import pytest

from evaltui import Run, Trajectory, TrajectoryStep, checks, create_scorer, utils
from evaltui.testing import (
    create_agent_test_run,
    create_test_message,
    create_tool_invocation,
    create_trajectory_test_run,
)
from evaltui.traces.trace import Trace

GIVEN = [
    create_test_message("Be brief.", "system"),
    create_test_message("Be kind.", "system"),
    create_test_message("Hi", "user"),
    create_test_message("Hello", "assistant", [create_tool_invocation("0", "old", {}, "x")]),
    create_test_message("Hello again", "assistant"),
    create_test_message("Find Dune", "user"),
]
CALLS = [
    create_tool_invocation("1", "find", {"title": "Dun"}, error="no match"),
    create_tool_invocation("2", "find", {"title": "Dune"}, {"copies": 2}),
]
ADDED = [
    create_test_message("Looking.", "assistant", CALLS, reasoning="Search first."),
    create_test_message("Two copies.", "assistant"),
]
RUN = create_agent_test_run(input_messages=GIVEN, output=GIVEN + ADDED)


@pytest.mark.parametrize("given", [RUN, RUN.input, {"messages": GIVEN, "user_id": 7}])
def test_input_extractors(given):
    assert utils.get_user_message_from_run_input(given) == "Hi"
    assert utils.get_system_messages_from_run_input(given) == ["Be brief.", "Be kind."]
    assert utils.get_combined_system_prompt(given) == "Be brief.\n\nBe kind."
    assert utils.extract_input_messages(given)[2:] == ["Hi", "Hello", "Hello again", "Find Dune"]
    assert utils.get_conversation_history_from_run_input(given) == "user: Hi\nassistant: Hello\nassistant: Hello again"
    assert utils.get_conversation_history_from_run_input(given, max_messages=1) == "assistant: Hello again"


@pytest.mark.parametrize("output", [RUN, RUN.output, ADDED])
def test_output_extractors_leave_out_history(output):
    assert utils.get_assistant_message_from_run_output(output) == "Two copies."
    assert utils.extract_agent_response_messages(output) == ["Looking.", "Two copies."]
    assert utils.get_reasoning_from_run_output(output) == "Search first."
    assert utils.extract_tool_calls(output) == (["find", "find"], [("find", "1", 0, 0), ("find", "2", 0, 1)])
    assert utils.extract_tool_results(output) == [("find", "2", {"title": "Dune"}, {"copies": 2})]
    assert [step.success for step in utils.extract_trajectory(output)] == [False, True]


def test_text_and_structured_values():
    assert utils.get_user_message_from_run_input("Hi") == "Hi"
    assert utils.get_user_message_from_run_input({"text": "b", "prompt": "a"}) == "a"
    assert utils.get_assistant_message_from_run_output({"text": "a", "score": 1}) == "a"
    assert utils.get_conversation_history_from_run_input("Hi") is None
    for nothing in (None, [], ""):
        assert utils.get_user_message_from_run_input(nothing) is None
        assert utils.get_assistant_message_from_run_output(nothing) is None


def count_calls(ctx):
    return not utils.extract_tool_calls(ctx.run.output).tools


async def count_calls_async(ctx):
    return not utils.extract_tool_calls(ctx.run.output).tools


@pytest.mark.parametrize("step", [count_calls, count_calls_async])
def test_plain_text_does_not_pass_for_no_calls(step):
    no_calls = create_scorer("no_calls").generate_score(step)
    recorded = Trace.of_steps([TrajectoryStep("tool_call", "delete")])
    assert no_calls.run_sync(Run(input="q", output="a", trace=recorded)).score == 0
    assert no_calls.run_sync(Run(input="q", output="a")).score is None
    assert no_calls.run_sync(create_agent_test_run(output="a")).score == 1


def test_a_test_run_without_calls_fails_called_tool():
    for output in ("a", [], [create_test_message("a", "assistant")]):
        run = create_agent_test_run(output=output, ground_truth="b")
        assert checks.called_tool("find").run_sync(run).score == 0
        assert run.ground_truth == "b"


def test_a_trajectory_test_run():
    run = create_trajectory_test_run(["search", {"name": "book", "success": False}, CALLS[1]])
    assert [(step.name, step.success) for step in run.trajectory] == [("search", True), ("book", False), ("find", True)]
    assert checks.no_tool_errors().run_sync(run).score == 0
    nested = TrajectoryStep("workflow_step", "plan", children=(TrajectoryStep("tool_call", "search", tool_args={}),))
    trajectory = Trajectory((nested,), total_tokens=5, total_duration_ms=9)
    assert create_trajectory_test_run(trajectory).trajectory == trajectory


def test_there_is_no_tool_role():
    with pytest.raises(ValueError, match="invocation"):
        create_test_message("ok", "tool")
