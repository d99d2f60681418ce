import json
from pathlib import Path

import msgspec
import pytest

from evaltui import SuiteError, Threshold, create_scorer, not_scorable, run_evals_sync

ROWS = [json.loads(line) for line in (Path(__file__).parents[1] / "data/verdicts.jsonl").read_text().splitlines()]


def replaying(scorer_id, entries):
    def score(ctx):
        entry = entries[ctx.run.input]
        if entry == "error":
            raise RuntimeError("as scripted")
        return not_scorable() if entry == "not_scorable" else entry

    return create_scorer(scorer_id).generate_score(score)


def as_bounds(threshold):
    return threshold if isinstance(threshold, dict) else {"min": threshold}


def evaluate(row):
    scorers = [replaying(*pair) for pair in row["scorers"].items()]
    thresholds = row["thresholds"]
    size = len(next(iter({**row["gates"], **row["scorers"]}.values())))
    return run_evals_sync(
        data=[{"input": index} for index in range(size)],
        target=str,
        gates=[replaying(*pair) for pair in row["gates"].items()],
        scorers=[Threshold(s, **as_bounds(thresholds[s.id])) if s.id in thresholds else s for s in scorers],
    )


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["id"])
def test_reference_verdict(row):
    expected = row["expected"]
    if "error" in expected:
        with pytest.raises(SuiteError, match=r"test_verdicts.py:\d+: .*threshold"):
            evaluate(row)
        return
    result = msgspec.to_builtins(evaluate(row))
    assert result["verdict"] == expected["verdict"]
    assert result["scores"] == pytest.approx(expected["scores"], abs=1e-9)
    assert result["gate_results"] == [
        {**gate, "score": pytest.approx(gate["score"])} for gate in expected["gate_results"]
    ]
    assert result["threshold_results"] == [
        {**each, "average_score": pytest.approx(each["average_score"]), "threshold": as_bounds(each["threshold"])}
        for each in expected["threshold_results"]
    ]
    assert result["summary"]["total_items"] == expected["total_items"]
    assert result["summary"]["not_scorable"] == expected["not_scorable"]


def test_three_scores_on_the_threshold_meet_it():
    assert evaluate({"gates": {}, "scorers": {"s": [0.7] * 3}, "thresholds": {"s": 0.7}}).verdict == "passed"


def test_a_gate_that_skipped_everything_withholds_passed():
    result = evaluate({"gates": {"g": ["not_scorable"], "h": [1]}, "scorers": {}, "thresholds": {}})
    assert (result.verdict, result.complete) == (None, False)
    assert result.reasons == ["gate g had nothing to score"]


@pytest.mark.parametrize("score", [2, -0.5, float("nan"), float("inf"), "1", None, [1]])
def test_a_score_out_of_range_is_an_error_even_on_a_gate(score):
    result = evaluate({"gates": {"g": [1, score]}, "scorers": {}, "thresholds": {}})
    assert (result.verdict, result.complete, result.summary.errors) == (None, False, 1)
    assert result.items[1].results["g"].score is None


def test_a_raising_gate_misses_even_where_zero_is_the_goal():
    def broken(ctx):
        raise KeyError("steps")

    toxic = create_scorer("toxic", higher_is_better=False).generate_score(broken)
    result = run_evals_sync(data=[{"input": "a"}], target=str, gates=[Threshold(toxic, max=0)])
    assert result.verdict == "failed"
    outcome = result.items[0].results["toxic"]
    assert outcome.error == "KeyError: 'steps'"
    assert (outcome.error_detail.step, outcome.error_detail.line) == (
        "generate_score",
        broken.__code__.co_firstlineno + 1,
    )
