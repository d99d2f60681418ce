import itertools
import random
from collections import Counter

import pytest

from evaltui.results.confusion import class_score
from evaltui.results.plan_records import MetricInfo


@pytest.mark.parametrize("kind", ["f1", "precision", "recall"])
def test_in_a_macro_average_errors_score_as_the_worst_answers_with_invented_classes_among_them(kind):
    rng, info = random.Random(7), MetricInfo("m", kind)
    for _ in range(100):
        truths = rng.choices("abc", k=rng.randint(3, 12))
        rest = [(truth, truth if rng.random() < 0.8 else "a") for truth in truths[2:]]
        scores = [
            class_score(info, Counter([*zip(truths, answers, strict=False), *rest]))
            for answers in itertools.product("abcxy", repeat=2)
        ]
        errors = Counter([(truths[0], None), (truths[1], None), *rest])
        assert class_score(info, errors) == pytest.approx(min(scores))
