import random
from itertools import permutations

import pytest
from pydantic import BaseModel

from evaltui import Run, ScorerRunError, SuiteError, ToolCall, Trajectory, TrajectoryStep, scorers
from evaltui.scorers.expected_trajectory import pair_steps
from evaltui.testing import create_trajectory_test_run
from evaltui.traces.trace import Trace
from tests.support.scoring import agent_run, lacks_evidence, score

TEXT = [scorers.content_similarity, scorers.textual_difference, scorers.keyword_coverage, scorers.completeness]


class Book(BaseModel):
    title: str
    copies: int


def test_every_export_exists():
    assert all(getattr(scorers, name).__name__ == name for name in dir(scorers))
    with pytest.raises(AttributeError):
        _ = scorers.faithfullness


@pytest.mark.parametrize("make", TEXT)
def test_the_reference_is_the_argument_then_the_truth_then_the_question(make):
    assert score(make(), "Paris", input="Capital of France?", ground_truth="Paris") == 1
    assert score(make(), "Paris", input="Paris") == 1
    assert score(make(reference="Paris"), "Paris", ground_truth="Rome") == 1
    assert score(make(), "", ground_truth="Paris") == 0
    assert lacks_evidence(make().run_sync(output=""))
    assert lacks_evidence(make().run_sync(output="Paris", input="Paris", ground_truth=" "))


def test_zero_is_a_ground_truth():
    assert score(scorers.content_similarity(), "0", input="How many?", ground_truth=0) == 1


def test_whitespace_can_count():
    assert score(scorers.content_similarity(ignore_whitespace=False), "A B", ground_truth="ab") == 0
    assert score(scorers.content_similarity(ignore_whitespace=False), "AB", ground_truth="ab") == 1


def test_textual_difference_reports_changes_and_refuses_huge_texts():
    found = scorers.textual_difference().run_sync(output="a red fox", ground_truth="a fox").analyze_step_result
    assert (found["changes"], found["length_diff"]) == (1, pytest.approx(4 / 9))
    with pytest.raises(ScorerRunError, match="Use content_similarity"):
        score(scorers.textual_difference(), "a" * 400_000, ground_truth="b" * 400_000)


def test_keywords():
    result = scorers.keyword_coverage().run_sync(
        output="Ann's BILL is ready", ground_truth="<b>The bill</b> for Ann, order 42, isn't ready."
    )
    assert (result.score, result.analyze_step_result["missing"]) == (0.75, ["order"])
    assert lacks_evidence(scorers.keyword_coverage().run_sync(output="x", ground_truth="it is 42"))


@pytest.mark.parametrize(
    ("truth", "answer", "expected"),
    [
        ("running cafés", "runs cafe", 1),
        ("cat", "cats", 1),
        ("cat", "scat", 0),
        ("friend", "unfriend", 1),
        ("unfriend", "friend", 1),
        ("book", "bookkeeper", 0),
        ("1000", "10000", 0),
        ("Москва столица", "今天东京下雨", 0),
        ("东京下雨", "今天东京下雨了", 1),
        ("किताब", "काताब", 0),
    ],
)
def test_completeness(truth, answer, expected):
    assert score(scorers.completeness(), answer, ground_truth=truth) == expected


def test_tone():
    steady = score(scorers.tone(), "The book is on the shelf. It is on the left")
    swinging = score(scorers.tone(), "I love this wonderful book! I hate this awful book")
    assert (steady, swinging) == (1, 0)
    kind = scorers.tone("That is good")
    assert score(kind, "It is good") == 1 > score(kind, "It is here") > score(kind, "It is not good")
    assert score(kind, "") == score(scorers.tone(), "") == 0
    assert lacks_evidence(scorers.tone().run_sync(output="I hate you."))
    assert score(scorers.tone(), "Ужасно. Прекрасно.") == 0


@pytest.mark.parametrize(
    ("truth", "answer", "expected"),
    [
        ("New York", " new  york\n", 1),
        ("Paris", "Paris, Texas", 0),
        ("007", "7", 0),
        (42, "42.0", 1),
        (0, "", 0),
        (1, "true", 0),
        (False, "False", 1),
        ([], [], 1),
        ('{"copies": 2, "title": "dune"}', Book(title="Dune", copies=2), 1),
        ({"a": 1}, '```json\n{"a": 1}\n```', 1),
        ({"a": 1}, {"a": 1, "b": 2}, 0),
    ],
)
def test_exact_match(truth, answer, expected):
    assert score(scorers.exact_match(), answer, ground_truth=truth) == expected


@pytest.mark.parametrize("make", [scorers.exact_match, scorers.field_match, scorers.numeric_closeness])
def test_no_ground_truth_is_no_evidence(make):
    assert lacks_evidence(make().run_sync(output="1"))


@pytest.mark.parametrize("text", ["", "NaN", "{'a': 1}", '{"a": 1} done', "```json\n{}\n```", "[" * 100_000], ids=len)
def test_what_is_not_json(text):
    assert score(scorers.valid_json(), text) == 0


@pytest.mark.parametrize("schema", [Book, Book.model_json_schema()])
def test_json_schemas(schema):
    scorer = scorers.valid_json(schema, allow_fence=True)
    assert (
        score(scorer, '```json\n{"title": "Dune", "copies": 2}\n```') == score(scorer, Book(title="a", copies=1)) == 1
    )
    result = scorer.run_sync(output={"title": "Dune", "copies": "2"})
    assert (result.score, result.reason[:9]) == (0, "$.copies:")


def test_field_match():
    truth = {"city": "Berlin", "at": {"lat": 52.5, "lon": 13.4}, "tags": ["a"], "note": None}
    answer = {"city": "berlin", "at": {"lat": 52.6, "lon": 13.4}, "tags": ["a", "b"], "more": 1}
    result = scorers.field_match().run_sync(output=answer, ground_truth=truth)
    assert result.score == 3 / 6
    assert "at.lat: expected 52.5, got 52.6" in result.reason
    assert score(scorers.field_match(fields=["city", "at"], tolerance=0.1), answer, ground_truth=truth) == 1
    assert score(scorers.field_match(), "prose", ground_truth=truth) == 0
    assert lacks_evidence(scorers.field_match(fields=["cit"]).run_sync(output=answer, ground_truth=truth))
    assert lacks_evidence(scorers.field_match().run_sync(output=answer, ground_truth={}))


@pytest.mark.parametrize(
    ("options", "truth", "answer", "expected"),
    [
        ({}, 100, "About 80 km.", 0.8),
        ({}, "$1,200.50", "It costs 1200.5", 1),
        ({}, 0, 0, 1),
        ({}, 5, "−5 °C", 0),
        ({}, 5, "-$5", 0),
        ({}, 5, "no idea", 0),
        ({"tolerance": 0.1}, 1, 1.1, 1),
        ({"tolerance": 0.1}, 1, 1.11, 0),
        ({"tolerance": 0}, 10**18, 10**18 + 1, 0),
        ({"relative_tolerance": 0.1}, 200, 219, 1),
        ({"actual": lambda run: run.output["b"]}, 2, {"a": 1, "b": 2}, 1),
        ({}, 2, "1 or 2", 0),
    ],
)
def test_numeric_closeness(options, truth, answer, expected):
    assert score(scorers.numeric_closeness(**options), answer, ground_truth=truth) == pytest.approx(expected)


def test_latency():
    assert [score(scorers.latency(100), "a", latency_ms=each) for each in (100, 100.5)] == [1, 0]
    assert lacks_evidence(scorers.latency(100).run_sync(output="a"))


def test_relaxed_matching_is_not_greedy():
    assert scorers.trajectory_accuracy(list("abcd")).run_sync(agent_run(*"bcda")).score == 0.75


def test_arguments_always_count_and_key_order_never():
    scorer = scorers.trajectory_accuracy([{"name": "a", "tool_args": {"x": 1, "y": 2}}])
    assert [scorer.run_sync(agent_run(ToolCall("a", {"y": 2, "x": x}))).score for x in (1, 3)] == [1, 0]


@pytest.mark.parametrize("ordering", ["relaxed", "unordered"])
def test_pairing_is_as_large_as_brute_force_finds(ordering):
    chance = random.Random(1)
    for _ in range(100):
        actual = [TrajectoryStep("tool_call", chance.choice("aab"), chance.random() < 0.5) for _ in range(5)]
        loose = [{}, {"success": True}, {"success": False}]
        expected = [{"name": chance.choice("aab"), **chance.choice(loose)} for _ in range(chance.randint(1, 4))]

        def valid(pairs, expected=expected, actual=actual):
            fit = [(e, a) for e, a in pairs if all(getattr(actual[a], k) == v for k, v in expected[e].items())]
            return fit if ordering == "unordered" or [a for _, a in fit] == sorted(a for _, a in fit) else []

        pairs = sorted(pair_steps(expected, actual, ordering).items())
        assert valid(pairs) == pairs and len({a for _, a in pairs}) == len(pairs)
        options = permutations([*range(5), *[None] * (len(expected) - 1)], len(expected))
        assert len(pairs) == max(len(valid([(e, a) for e, a in enumerate(o) if a is not None])) for o in set(options))


def test_own_steps_and_the_cases_options_win():
    run = agent_run("b", "a", expected_trajectory={"steps": ["z"], "ordering": "unordered"})
    assert scorers.trajectory_accuracy(["a", "b"], "strict").run_sync(run).score == 1
    assert scorers.trajectory_accuracy().run_sync(run, expected_trajectory="b, a").score == 1


def test_a_near_miss_is_not_rounded_to_a_pass():
    assert 0.99 < scorers.trajectory_accuracy(["a"] * 300).run_sync(agent_run(*"a" * 299)).score < 1


def test_failures_never_raise_a_trajectory_score():
    run = agent_run(ToolCall("b", result={"error": "no"}), "b")
    assert scorers.trajectory({"steps": ["a"]}).run_sync(run).score == 0
    assert scorers.trajectory({"max_retries_per_tool": 0}).run_sync(run).score == 0.8


def test_nested_steps():
    def flow(name, *children):
        return {"step_type": "workflow_step", "name": name, "children": children}

    run = create_trajectory_test_run([flow("find", "search", "read"), flow("tell", "send")])

    def scored(**defaults):
        return scorers.trajectory(defaults).run_sync(run).score

    assert scored(steps=[{"name": "find", "children": ["search", "rank"]}]) == 0.85
    assert scored(steps=["find", {"name": "lost", "children": ["send"]}]) == 0.35
    assert scored(steps=["find"], blacklisted_tools=["send"]) == 0
    assert scored(steps=["find"], blacklisted_sequences=[["read", "send"]]) == 0
    assert scored(steps=[{"name": "find", "children": {"blacklisted_tools": ["read"]}}]) == 0
    assert scored(max_steps=4, no_redundant_calls=False) == 0.75


def test_trajectories_need_evidence():
    only_steps = Run(output="a", trace=Trace.of_steps((TrajectoryStep("workflow_step", "find"),), tool_evidence="none"))
    assert scorers.trajectory({"steps": ["find"]}).run_sync(only_steps).score == 1
    assert lacks_evidence(scorers.trajectory({"blacklisted_tools": ["delete"]}).run_sync(only_steps))
    for scorer in (scorers.trajectory(), scorers.trajectory_accuracy(), scorers.trajectory({"max_total_tokens": 9})):
        assert lacks_evidence(scorer.run_sync(agent_run(ToolCall("a", error="no"), "a")))
    for scorer in (scorers.trajectory_accuracy([]), scorers.tool_call_accuracy("a")):
        assert lacks_evidence(scorer.run_sync(output="plain text"))


def test_token_and_time_budgets():
    run = create_trajectory_test_run(Trajectory((), 150, 1000))
    budgets = {"max_total_tokens": 100, "max_total_duration_ms": 1000, "no_redundant_calls": False}
    assert scorers.trajectory(budgets).run_sync(run).score == 0.75


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: scorers.tool_call_accuracy(), "needs expected_tool"),
        (lambda: scorers.trajectory_accuracy(ordering="loose"), '"strict", "relaxed" or "unordered"'),
        (lambda: scorers.trajectory({"max_step": 1}), 'Did you mean "max_steps"'),
        (lambda: scorers.trajectory({"steps": [{"name": "a", "args": {}}]}), 'unknown key "args"'),
        (lambda: scorers.trajectory({"steps": [{"name": "a", "success": "no"}]}), "true or false"),
        (lambda: scorers.trajectory(weights={"speed": 1}), 'unknown key "speed"'),
        (lambda: scorers.valid_json({"type": "objct"}), "not valid at"),
        (lambda: scorers.field_match(fields="city"), "must list"),
        (lambda: scorers.numeric_closeness("3,5"), "one number"),
        (lambda: scorers.latency(-1), "from 0 up"),
        (lambda: scorers.tone(""), "sample of English"),
        (lambda: scorers.completeness(reference=""), "empty"),
    ],
)
def test_bad_configuration(make, message):
    with pytest.raises(SuiteError, match=message):
        make()
