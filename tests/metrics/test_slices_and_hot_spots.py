import math
import random

import pytest

from evaltui import Case, Threshold, checks, metrics, run_evals_sync, tool
from evaltui.analysis import hot_spots as searching
from evaltui.analysis.hot_spots import fisher_p, hot_spots
from evaltui.analysis.statistics import estimate
from evaltui.presentation.findings import error_groups
from evaltui.results.records import ErrorDetail
from evaltui.results.report_records import HotSpot
from tests.support import states

good = checks.includes("good", id="good")


def by_topic(rows, **arguments):
    def target(text):
        return text or 1 / 0

    data = [
        Case(id=str(number), input=text, metadata={} if topic is None else {"topic": topic})
        for number, (topic, text) in enumerate(rows)
    ]
    return run_evals_sync(data=data, target=target, cache=False, **arguments)


@pytest.mark.parametrize(
    "bounded",
    [
        {"scorers": [Threshold(good, min=0.7, by="topic")]},
        {"metrics": [Threshold(metrics.mean(good, id="m"), min=0.7, by="topic")]},
    ],
)
@pytest.mark.parametrize(("weak", "name"), [("refund", "refund"), (None, "(none)"), (["login", "vip"], "vip")])
def test_a_threshold_by_a_field_must_hold_in_every_slice(bounded, weak, name):
    result = by_topic([("login", "good")] * 9 + [(weak, "bad")], **bounded)
    assert (result.verdict, result.threshold_results[0].missed_slices) == ("scored", {name: 0.0})
    assert result.reasons[0].endswith(f"0.00 is under 0.70 for topic:{name}")
    assert (result.slices["topic"][name].items, result.slices["topic"][name].scores) == (1, {"good": 0.0})


def test_a_slice_whose_items_all_failed_cannot_hold_but_a_skipped_one_can():
    rows = [("login", "good"), ("refund", "")]
    result = by_topic(rows, scorers=[Threshold(good, min=1, by="topic")], max_errors=1)
    assert (result.verdict, result.reasons) == (None, ["good had nothing to score for topic:refund"])
    narrowed = good.when(lambda run: run.metadata["topic"] == "login")
    assert (
        by_topic([("login", "good"), ("refund", "bad")], scorers=[Threshold(narrowed, min=1, by="topic")]).verdict
        == "passed"
    )


def simulated(seed, hot_rate, cases=2000, repeat=1):
    """Ten topics and three other fields. Each case fails in all of its trials or in none."""
    rng, right, wrong, items = random.Random(seed), {"gate": states.scored(1)}, {"gate": states.scored(0)}, []
    for number in range(cases):
        metadata = {
            "topic": f"t{rng.randrange(10)}",
            "lang": rng.choice("abc"),
            "user": rng.randrange(100),
            "n": number,
        }
        results = wrong if rng.random() < (hot_rate if metadata["topic"] == "t3" else 0.03) else right
        items += [states.item(f"c{number}", results, trial=trial, metadata=metadata) for trial in range(repeat)]
    return states.suite([states.gate()], items)


def test_a_weak_topic_is_named_first():
    for seed in range(10):
        assert [(spot.field, spot.value) for spot in hot_spots(simulated(seed, 0.3))][:1] == [("topic", "t3")]


@pytest.mark.parametrize("repeat", [1, 4])
def test_chance_is_rarely_named(repeat):
    assert sum(bool(hot_spots(simulated(seed, 0.03, 400, repeat))) for seed in range(100)) <= 5


def test_a_run_with_no_failures_is_not_searched(monkeypatch):
    monkeypatch.setattr(searching, "_search", None)
    assert hot_spots(states.suite_of_scores(states.gate(), [1] * 5)) == []


def test_the_tail_is_the_hypergeometric_one():
    exact = sum(math.comb(30, hits) * math.comb(170, 25 - hits) for hits in range(9, 26)) / math.comb(200, 25)
    assert fisher_p(9, 25, 30, 200) == pytest.approx(exact)


def test_a_tool_and_a_kind_of_error_can_be_hot_spots():
    @tool
    def lookup(number):
        raise KeyError(number)

    def target(number):
        return lookup(number) if number % 5 == 0 else "good"

    result = run_evals_sync(
        data=[Case(input=number) for number in range(100)], target=target, gates=[good], cache=False
    )
    assert result.hot_spots == [
        HotSpot("tool", "lookup", 20, 20),
        HotSpot("tool_error", "lookup: KeyError", 20, 20),
        HotSpot("error", "KeyError", 20, 20),
    ]


def groups(messages, excerpt=">    7 | return call(question)"):
    detail = ErrorDetail("target", "target", "agent.py", 7, excerpt)
    items = [states.item(str(number), {}, error=text, error_detail=detail) for number, text in enumerate(messages)]
    return [len(group.items) for group in error_groups(states.suite([], items))]


def test_errors_group_by_cause():
    assert groups([f"KeyError: 'order-{number}'" for number in range(200)]) == [200]
    assert groups([f"ValueError: cannot parse {word}" for word in ("cat", "dog", "eel", "fox", "gnu")]) == [5]
    assert groups(["ValueError: no cat", "ValueError: no dog"], ">    7 |     raise ValueError(f'no {pet}')") == [2]
    assert groups(["KeyError: 'a'", "KeyError: 'b'", "TypeError: 'a'"]) == [2, 1]
    assert groups(["OSError: disk full", "OSError: disk full", "OSError: access denied"]) == [2, 1]
    assert groups([f"APIError: Error code: {status} - req_{n}" for n, status in enumerate((429, 429, 500))]) == [2, 1]


def test_a_perfect_score_is_not_too_close_to_call():
    found = estimate(states.suite_of_scores(states.threshold(min=0.9), [1] * 3), "tone")
    assert found.interval[0] < 0.9 and not found.too_close


@pytest.mark.parametrize("scores", [[1] * 8 + [0] * 2, [0.42 + number / 20 for number in range(12)] + [1] * 2])
def test_the_number_of_cases_that_would_settle_a_close_call_is_enough(scores):
    def found(times):
        return estimate(states.suite_of_scores(states.threshold(min=0.7), scores * times), "tone")

    times = 1 + found(1).more_cases / len(scores)
    assert found(math.floor(times * 0.85)).too_close and not found(math.ceil(times)).too_close
