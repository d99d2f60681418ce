import pytest

from evaltui.analysis.baselines import check_baseline
from evaltui.analysis.comparison import compare_runs, compare_suites
from evaltui.core.errors import UsageError
from evaltui.presentation.formatting import run_outcome
from evaltui.results.records import SuiteEnd, Usage
from tests.support.states import (
    errored,
    gate,
    item,
    run,
    shard_of,
    suite,
    suite_of_scores,
    threshold,
    tracked,
    unloaded_suite,
)


def named(scores, info=None, **fields):
    info = info or tracked()
    return suite([info], [item(name, {info.id: score}) for name, score in scores.items()], **fields)


def test_reordering_adding_and_worsening_gives_one_regression_and_one_new_item():
    result = compare_suites(named({"a": 1, "b": 1, "c": 0.5}), named({"d": 1, "c": 0.5, "b": 0, "a": 1}))
    assert [each.id for each in result.regressions] == ["b"]
    assert (result.improvements, result.new_items, result.removed_items) == ([], ["d"], [])
    assert result.scorers[0].difference == pytest.approx(-1 / 3)
    assert not result.regressed


@pytest.mark.parametrize(("drops", "regressed"), [(4, False), (5, True)])
def test_a_drop_must_be_beyond_noise(drops, regressed):
    before, after = (suite_of_scores(tracked(), [0] * count + [1] * (12 - count)) for count in (0, drops))
    assert compare_suites(before, after).regressed is regressed
    assert not compare_suites(after, before).regressed


def test_a_gate_that_newly_misses_regresses_and_one_that_still_misses_does_not():
    before = named({"a": 1, "b": 0}, gate())
    assert compare_suites(before, named({"a": 0, "b": 1}, gate())).reasons() == ["gate gate newly misses"]
    assert compare_suites(before, named({"a": 1, "b": 0, "new": 0}, gate())).regressed
    assert not compare_suites(before, named({"a": 1, "b": 0}, gate())).regressed


@pytest.mark.parametrize("info", [tracked(higher_is_better=False), threshold(min=None, max=0.9)])
def test_a_rise_is_worse_where_lower_is_better(info):
    low, high = suite_of_scores(info, [0.1] * 8), suite_of_scores(info, [0.4] * 8)
    assert compare_suites(low, high).regressed
    assert len(compare_suites(high, low).improvements) == 8


def test_a_new_scale_is_no_change():
    result = compare_suites(suite_of_scores(tracked(scale=10), [7] * 8), suite_of_scores(tracked(), [0.7] * 8))
    assert (result.items, result.scorers[0].direction) == ([], "same")


def test_an_error_is_listed_and_is_not_a_score():
    result = compare_suites(named({"a": 1, "b": 1}), named({"a": 1, "b": errored()}))
    assert [(each.id, each.error) for each in result.regressions] == [("b", "new")]
    assert (result.scorers[0].pairs, result.scorers[0].difference) == (1, 0)


def test_new_and_removed_scorers_and_suites_are_named():
    before = run(named({"a": 1}, tracked("old")), named({"a": 1}, name="gone"))
    after = run(named({"a": 1}, tracked("new")), named({"a": 1}, name="fresh"))
    result = compare_runs(before, after)
    assert (result.new_suites, result.removed_suites) == (["fresh"], ["gone"])
    assert (result.suites[0].new_scorers, result.suites[0].removed_scorers) == (["new"], ["old"])


def test_a_part_removes_nothing_and_does_not_fail_on_its_mean():
    before = run(suite_of_scores(tracked(), [1] * 20), named({"a": 1}, name="other"))
    worse = run(suite_of_scores(tracked(), [0] * 20), named({"a": 1}, name="other"))
    assert compare_runs(before, worse).regressed
    for part in (shard_of(worse, 1, 2), run(suite_of_scores(tracked(), [0] * 10), filter="c")):
        result = compare_runs(before, part)
        assert (result.regressed, result.removed_suites, result.suites[0].removed_items) == (False, [], [])
        assert len(result.suites[0].regressions) == 10


def test_two_targets_compare_by_latency_and_tokens():
    def of(name, milliseconds, tokens):
        usage = (Usage("openai/x", tokens, 10),)
        return suite([tracked()], [item("a", {"tracked": 1}, duration_ms=milliseconds, usage=usage)], name=name)

    result = compare_suites(of("small", 100, 40), of("large", 300, 90))
    assert (result.target_before.latency_ms, result.target_before.tokens) == (100, 50)
    assert (result.target_after.latency_ms, result.target_after.tokens) == (300, 100)


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        (run(named({"a": 1}), filter="a"), "-k"),
        (run(named({"a": 1}), shard=(1, 2)), "shard 1/2"),
        (run(named({"a": 1}), interrupted=True), "interrupted"),
        (run(named({"a": 1}, unfinished=["b"])), "cut short"),
        (run(named({"a": 1}, ending=SuiteEnd(cut_short="cap"))), "cut short"),
        (run(named({"a": 1}), unloaded_suite()), "did not load"),
        (run(named({"a": errored()})), "no scores"),
        (run(), "no scores"),
    ],
)
def test_a_partial_baseline_is_refused(state, cause):
    with pytest.raises(UsageError, match=cause):
        check_baseline(state)


def test_a_verdict_names_a_newly_missed_gate_once():
    before, after = run(named({"a": 1}, gate("safe"))), run(named({"a": 0}, gate("safe")))
    outcome = run_outcome(after, compare_runs(before, after, enforced=True))
    assert (outcome.label, outcome.reasons) == ("FAILED", ["gate safe missed on 1 of 1"])
