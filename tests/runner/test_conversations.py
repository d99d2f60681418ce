import pytest

from evaltui import Case, SuiteError, Threshold, Turn, checks, create_scorer, run_evals_sync, tool


def counting(text, history):
    return f"{text} after {len(history)}"


def test_history_grows_and_a_thread_belongs_to_one_item():
    threads = {}

    def target(text, history, thread_id, case):
        threads.setdefault(thread_id, []).append((case.id, text, [each["content"] for each in history]))
        return text.upper()

    data = [Case(id="x", inputs=["a", "b"]), Case(id="y", inputs=["c"])]
    result = run_evals_sync(data=data, target=target, scorers=[checks.includes("A")])
    assert sorted(threads.values()) == [[("x", "a", []), ("x", "b", ["a", "A"])], [("y", "c", [])]]
    assert [each["content"] for each in result.items[0].messages] == ["a", "A", "b", "B"]
    assert [item.results["includes(A)"].score for item in result.items] == [1, 0]


def test_the_last_answer_is_paired_with_its_own_question():
    paired = create_scorer("paired").generate_score(
        lambda ctx: (ctx.run.input_text, ctx.run.output_text) == ("b", "b after 2")
    )
    assert run_evals_sync(data=[Case(inputs=["a", "b"])], target=counting, gates=[paired]).verdict == "passed"


def test_a_turns_gate_sees_that_turn_alone():
    turns = [Turn("a", gates=[checks.includes("a after")]), Turn("b", gates=[checks.includes("a after")])]
    result = run_evals_sync(data=[Case(turns=turns)], target=counting)
    assert result.verdict == "failed"
    assert [(turn.index, turn.gate_results[0].passed) for turn in result.turn_results] == [(0, True), (1, False)]
    assert result.gate_results == []


def test_each_cases_threshold_on_a_turn_is_honoured():
    half = create_scorer("half").generate_score(lambda ctx: 0.5)
    data = [Case(turns=[Turn(str(least), scorers=[Threshold(half, min=least)])]) for least in (0.1, 0.9)]
    result = run_evals_sync(data=data, target=counting)
    assert result.verdict == "scored"
    assert [each.passed for each in result.turn_results[0].threshold_results] == [True, False]


def test_tool_calls_stay_with_their_turn():
    @tool
    def look_up():
        return "found"

    turns = [Turn("find", gates=[checks.called_tool("look_up")]), Turn("thanks", gates=[checks.used_no_tools()])]
    result = run_evals_sync(
        data=[Case(turns=turns)],
        target=lambda text: look_up() if text == "find" else "ok",
        gates=[checks.max_tool_calls(1)],
    )
    assert result.verdict == "passed"


def test_recorded_outputs_and_logs_need_no_target():
    log = [
        {"role": "user", "content": "hi"},
        {"role": "assistant", "content": "the secret is 7"},
        {"role": "user", "content": "thanks"},
        {"role": "assistant", "content": "bye"},
    ]
    data = [{"input": "hi", "output": "hello"}, {"messages": log}]
    result = run_evals_sync(data=data, scorers=[checks.excludes("secret")])
    assert [item.results["excludes(secret)"].score for item in result.items] == [1, 0]
    assert result.items[1].answer == "bye"


@pytest.mark.parametrize("output", [None, float("nan")])
def test_a_case_with_no_output_and_no_target_is_a_mistake(output):
    with pytest.raises(SuiteError, match="no recorded output"):
        run_evals_sync(data=[{"input": "hi", "output": output}], scorers=[checks.includes("x")])
