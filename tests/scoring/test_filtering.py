import pytest

from evaltui import (
    Message,
    Run,
    SuiteError,
    ToolCall,
    TrajectoryStep,
    checks,
    create_scorer,
    filter_run,
    run_evals_sync,
    step,
    tool,
)
from evaltui.traces.messages import Conversation
from evaltui.traces.trace import Trace

HISTORY = [Message("user", "u1"), Message("assistant", "a1", (ToolCall("log"),)), Message("user", "u2")]
RUN = Run(
    input=[Message("system", "rules"), *HISTORY, Message("user", "question")],
    output=[
        Message("assistant", "both", (ToolCall("search_web"), ToolCall("log")), reasoning="hm"),
        Message("assistant", "", (ToolCall("log"),)),
        Message("assistant", "answer"),
    ],
    ground_truth="truth",
    request_context={"a": 1},
    expected_trajectory=["log"],
)


def recorded_run(output):
    search, log, again = ToolCall("search", {"q": 1}), ToolCall("log"), ToolCall("search", {"q": 2})
    inner = TrajectoryStep("workflow_step", "find", children=tuple(map(TrajectoryStep.of_call, (search, log))))
    steps = (inner, TrajectoryStep.of_call(again))
    return Run(input="q", output=output, trace=Trace.of_steps(steps, (search, log, again), "marked", 7))


def contents(messages):
    return [message.content for message in messages]


@pytest.mark.parametrize(
    ("options", "history", "output"),
    [
        ({}, ["u1", "a1", "u2"], ["both", "", "answer"]),
        ({"part_types": ["tool-invocation"]}, ["a1"], ["both", ""]),
        ({"part_types": ["text"]}, ["u1", "a1", "u2"], ["both", "answer"]),
        ({"part_types": ["reason"]}, [], ["both"]),
        ({"tool_names": ["search"]}, ["u1", "u2"], ["both", "answer"]),
        ({"max_remembered_messages": 1, "max_output_messages": 2}, ["u2"], ["", "answer"]),
        ({"part_types": ["tool"], "max_output_messages": 1}, ["a1"], [""]),
    ],
)
def test_whole_messages_are_kept_or_dropped(options, history, output):
    run = filter_run(**options)(RUN)
    assert contents(run.input_messages) == ["rules", *history, "question"]
    assert contents(run.output_messages) == output


def test_fields_are_cleared():
    run = filter_run(drop_ground_truth=True, drop_request_context=True, drop_expected_trajectory=True)(RUN)
    assert (run.ground_truth, run.request_context, run.expected_trajectory) == (None, None, None)
    assert run.output is RUN.output and RUN.ground_truth == "truth"


@pytest.mark.parametrize("output", ["answer", {"n": 1}])
def test_recorded_calls_are_filtered_one_by_one(output):
    run = filter_run(tool_names=["search"])(recorded_run(output))
    assert run.output == output
    assert [call.name for call in run.tool_calls] == ["search", "search"]
    assert [step.name for step in run.trajectory.walk()] == ["find", "search", "search"]
    assert run.trajectory.total_tokens == 7


def test_the_last_recorded_calls_stay():
    run = filter_run(max_output_messages=2)(recorded_run("answer"))
    assert [call.args for call in run.tool_calls] == [{"q": 2}]
    assert [step.tool_args for step in run.trajectory.walk()] == [None, {"q": 2}]


def test_dropping_the_answer_does_not_double_the_calls():
    run = filter_run(part_types=["tool"])(recorded_run("answer"))
    assert (run.output_text, len(run.tool_calls)) == ("", 3)


def test_a_call_in_both_transcript_and_record_goes_from_both():
    said = [Message("assistant", "", (ToolCall("log"),)), Message("assistant", "answer")]
    run = filter_run(tool_names=["search"])(recorded_run(said))
    assert [call.name for call in run.tool_calls] == ["search", "search"]


def test_filtering_neither_makes_nor_loses_evidence():
    scorer = create_scorer("calls", prepare_run=filter_run(tool_names=["none"], max_output_messages=1))
    scorer = scorer.generate_score(lambda ctx: not ctx.run.tool_calls)
    assert scorer.run_sync(RUN).score == 1
    chat = Conversation([Message("assistant", "a"), Message("user", "u"), Message("assistant", "b")])
    result = scorer.run_sync(input="q", output=chat)
    assert result.not_scorable.lacks_evidence
    assert contents(result.run.messages) == ["q", "u", "b"]


def test_earlier_turns_are_history():
    run = filter_run(max_remembered_messages=1)(Run(input="question", output="answer", history=tuple(HISTORY)))
    assert contents(run.messages) == ["u2", "question", "answer"]


@pytest.mark.parametrize("options", [{"part_types": ["image"]}, {"tool_names": []}, {"max_output_messages": -1}])
def test_bad_options(options):
    with pytest.raises(SuiteError):
        filter_run(**options)


def test_filtering_what_a_real_target_recorded():
    @tool
    def search(q: str):
        return ["a hit"]

    @tool(name="log")
    def note(text: str): ...

    @step
    def find(q):
        note("looking")
        return search(q)

    def names(ctx):
        return [call.name for call in ctx.run.tool_calls], [each.name for each in ctx.run.trajectory.walk()]

    scorer = create_scorer("names", prepare_run=filter_run(tool_names=[search])).analyze(names)
    scorer = scorer.generate_score(lambda ctx: ctx.results.analyze_step_result == (["search"], ["find", "search"]))
    gates = [scorer, checks.tool_order([note, search])]
    assert run_evals_sync(data=[{"input": "q"}], target=lambda q: find(q)[0], gates=gates).verdict == "passed"
