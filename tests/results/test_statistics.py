import random
from collections import Counter

import pytest
from scipy import stats

from evaltui.analysis.report import suite_report
from evaltui.analysis.statistics import ALPHA, Spread, alpha_for_each, difference_interval, estimate, sign_flip_p
from tests.support import states
from tests.support.simulations import SCORES, difference_coverage, false_regressions, mean_coverage


def spread_of(scores):
    return Spread(Counter((score, 1) for score in scores))


@pytest.mark.parametrize(("hits", "n"), [(0, 10), (5, 12), (12, 12), (40, 50), (990, 1000)])
def test_yes_or_no_scores_get_wilsons_interval(hits, n):
    expected = stats.binomtest(hits, n).proportion_ci(method="wilson")
    assert spread_of([1] * hits + [0] * (n - hits)).interval() == pytest.approx(tuple(expected))


@pytest.mark.parametrize("n", [12, 40])
def test_evenly_spread_scores_get_students_interval(n):
    scores = [number / n for number in range(n)]
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    assert spread_of(scores).interval() == pytest.approx(tuple(expected), abs=3e-4)


def test_a_large_sample_gets_students_interval():
    rng = random.Random(0)
    scores = [rng.betavariate(5, 2) for _ in range(5000)]
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    assert spread_of(scores).interval() == pytest.approx(tuple(expected), abs=3e-4)
    differences = [score - 0.7 for score in scores]
    expected = stats.ttest_1samp(differences, 0).confidence_interval()
    assert difference_interval(differences, 1) == pytest.approx(tuple(expected), abs=1e-4)


@pytest.mark.parametrize("score", [0, 0.8, 1])
def test_equal_scores_leave_doubt(score):
    low, high = spread_of([score] * 5).interval()
    assert 0 <= low <= score <= high <= 1
    assert high - low > 0.3


def test_repeating_the_same_answers_does_not_narrow_the_interval():
    once = estimate(states.suite_of_scores(states.tracked(), [1, 0, 1, 1]), "tracked")
    often = estimate(states.suite_of_scores(states.tracked(), [[each] * 10 for each in (1, 0, 1, 1)]), "tracked")
    assert often.interval == pytest.approx(once.interval)
    assert often.unstable_items == ()


def test_an_item_whose_trials_disagree_is_unstable():
    report = suite_report(states.suite_of_scores(states.tracked(), [[1, 0, 1, 0]]))
    assert report.scores == {"tracked": 0.5}
    assert [item.trial for item in report.items] == [0, 1, 2, 3]
    assert report.estimates["tracked"].unstable_items == ("c0",)
    assert report.estimates["tracked"].interval is None


def test_a_small_spread_is_unstable_only_across_a_bound():
    suite = states.suite_of_scores(states.threshold(), [[0.69, 0.71], [0.9, 0.95]])
    assert estimate(suite, "tone").unstable_items == ("c0",)


def test_a_threshold_inside_the_interval_is_too_close_and_keeps_its_verdict():
    few = states.suite_of_scores(states.threshold(min=7, scale=10), [10, 10, 10, 0])
    many = states.suite_of_scores(states.threshold(min=7, scale=10), [10, 10, 10, 0] * 200)
    assert (few.verdict, estimate(few, "tone").too_close) == ("passed", True)
    assert (many.verdict, estimate(many, "tone").too_close) == ("passed", False)


@pytest.mark.parametrize(("down", "up"), [(5, 0), (8, 3), (25, 15), (45, 25), (300, 250)])
def test_flips_get_the_sign_test(down, up):
    expected = stats.binomtest(down, down + up, alternative="greater").pvalue
    assert sign_flip_p([-1] * down + [0] * 9 + [1] * up) == pytest.approx(expected, rel=0.05)


def test_graded_differences_get_the_permutation_test():
    differences = [-6, -3, -3, 1, -2, 4, -5, -1, -2, 2]
    expected = stats.permutation_test(
        (differences,), lambda sample, axis: sample.sum(axis), permutation_type="samples", alternative="less"
    )
    assert sign_flip_p([each / 10 for each in differences]) == pytest.approx(expected.pvalue)


def test_three_large_drops_among_tiny_ones_are_not_significant():
    assert sign_flip_p([-1] * 3 + [1e-4, -1e-4] * 200) > ALPHA


def test_scorers_that_hardly_moved_cost_no_power():
    assert alpha_for_each([5, 0, 0, 1, 2]) == ALPHA
    assert alpha_for_each([50] * 4) == ALPHA / 4


@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize(("cases", "trials"), [(12, 1), (50, 1), (20, 3)])
def test_intervals_cover_the_true_mean(kind, cases, trials):
    assert mean_coverage(kind, cases, trials, rounds=1200) >= 0.92


@pytest.mark.parametrize("kind", ["coin", "graded", "narrow"])
def test_intervals_are_not_idly_wide(kind):
    assert mean_coverage(kind, 100, 1, rounds=1200) <= 0.98


@pytest.mark.parametrize("kind", ["coin", "mostly right", "graded"])
def test_intervals_cover_the_true_difference(kind):
    assert 0.92 <= difference_coverage(kind, 30, rounds=400) <= 0.99


@pytest.mark.parametrize(("scorers", "trials"), [(6, (1, 1)), (2, (1, 4))])
def test_a_suite_that_did_not_change_seldom_regresses(scorers, trials):
    assert false_regressions(20, scorers, trials, rounds=300) <= 0.05
