"""Seeded simulations of the statistics. `python -m tests.support.simulations` prints the figures in the docs."""

import random
from collections import Counter

from evaltui.analysis.comparison import compare_suites
from evaltui.analysis.statistics import Spread, difference_interval
from tests.support import states

# How to draw a score, and the true mean.
SCORES = {
    "coin": (lambda rng: float(rng.random() < 0.5), 0.5),
    "mostly right": (lambda rng: float(rng.random() < 0.9), 0.9),
    "graded": (lambda rng: rng.betavariate(5, 2), 5 / 7),
    "rubric": (lambda rng: rng.choices([0, 0.25, 0.5, 0.75, 1], [1, 1, 2, 6, 10])[0], 0.7875),
    "nearly always right": (lambda rng: float(rng.random() < 0.99), 0.99),
    "narrow": (lambda rng: rng.betavariate(40, 10), 0.8),
}


def trials_of(rng, draw, usual, count):
    """A case gives its usual score half of the time, so that its trials are correlated."""
    return [usual if rng.random() < 0.5 else draw(rng) for _ in range(count)]


def mean_coverage(kind, cases, trials, rounds):
    rng, (draw, truth) = random.Random(1), SCORES[kind]
    covered = 0
    for _ in range(rounds):
        totals = [sum(trials_of(rng, draw, draw(rng), trials)) for _ in range(cases)]
        low, high = Spread(Counter((total, trials) for total in totals)).interval()
        covered += low <= truth <= high
    return covered / rounds


def difference_coverage(kind, cases, rounds):
    """A tenth of the cases drop to 0."""
    rng, (draw, truth) = random.Random(1), SCORES[kind]
    covered = 0
    for _ in range(rounds):
        low, high = difference_interval([draw(rng) * (rng.random() > 0.1) - draw(rng) for _ in range(cases)], 1)
        covered += low <= -truth / 10 <= high
    return covered / rounds


def false_regressions(cases, scorers, trials, rounds):
    """How often two runs of one suite, with `trials` before and after, compare as a regression."""
    rng = random.Random(1)
    draws = {
        f"s{number}": draw for number, (draw, _) in zip(range(scorers), [*SCORES.values()] * scorers, strict=False)
    }

    def run(usual, count):
        items = [
            states.item(
                f"c{case}", {key: trials_of(rng, draw, scores[key], 1)[0] for key, draw in draws.items()}, trial=trial
            )
            for case, scores in enumerate(usual)
            for trial in range(count)
        ]
        return states.suite([states.tracked(key) for key in draws], items)

    regressed = 0
    for _ in range(rounds):
        usual = [{key: draw(rng) for key, draw in draws.items()} for _ in range(cases)]
        regressed += compare_suites(run(usual, trials[0]), run(usual, trials[1])).regressed
    return regressed / rounds


if __name__ == "__main__":
    for kind in SCORES:
        means = [mean_coverage(kind, *size, rounds=4000) for size in ((12, 1), (30, 1), (100, 1), (30, 4))]
        print(kind, "mean:", means, "difference:", [difference_coverage(kind, n, 4000) for n in (12, 30, 100)])
    for setting in [(12, 1, (1, 1)), (12, 6, (1, 1)), (30, 18, (1, 1)), (100, 6, (1, 1)), (20, 2, (1, 4))]:
        print("false regressions", setting, false_regressions(*setting, rounds=2000))
