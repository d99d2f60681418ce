"""Precision, recall, F1 and accuracy, from the counts of a confusion matrix. They agree with scikit-learn's."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from evaltui.results.plan_records import MetricInfo

# Items by (expected, predicted). None is predicted for an item with no answer, and expected where that is unknown.
Confusion = Mapping[tuple[str | None, str | None], int]


def class_score(info: MetricInfo, confusion: Confusion) -> float | None:
    """Compute a classification metric. An item with no answer counts as the wrong or new class that lowers it most."""
    right, expected, predicted, unanswered = Counter[str](), Counter[str](), Counter[str](), Counter[str | None]()
    for (truth, answer), count in confusion.items():
        if truth is not None:
            expected[truth] += count
        if answer is None:
            unanswered[truth] += count
        else:
            predicted[answer] += count
            right[answer] += count * (answer == truth)
    total = sum(confusion.values())
    if not total:
        return None
    if info.label is None and (info.kind == "accuracy" or info.average == "micro"):
        return right.total() / total

    def score(label: str, wrongly_added: int) -> float:
        claimed = predicted[label] + wrongly_added
        base = {"precision": claimed, "recall": expected[label]}.get(info.kind, (claimed + expected[label]) / 2)
        return right[label] / base if base else 0.0

    if info.label is not None:
        if not (expected[info.label] or (predicted[info.label] and info.kind != "recall")):  # as in some slices
            return None
        return score(info.label, unanswered.total() - unanswered[info.label])
    classes = sorted(+expected | +predicted)
    weights = {label: expected[label] if info.average == "weighted" else 1 for label in classes}
    if not any(weights.values()):
        return 0.0

    def worth(label: str, wrongly_added: int) -> float:
        return weights[label] * score(label, wrongly_added)

    # An item that is given no known class invents one, which scores 0 and has a weight only in a macro average.
    invented, weight = unanswered.total() * (info.average != "weighted"), sum(weights.values())
    worths = {label: worth(label, 0) for label in classes}
    lowest = math.fsum(worths.values()) / (weight + invented)
    for label, count in _worst_guesses(classes, unanswered, worth):
        worths[label], invented = worth(label, count), max(invented - 1, 0)
        lowest = min(lowest, math.fsum(worths.values()) / (weight + invented))
    return lowest


def _worst_guesses(
    classes: list[str], unanswered: Counter[str | None], worth: Callable[[str, int], float]
) -> Iterator[tuple[str, int]]:
    """Give each unanswered item to the wrong class that loses most. Yield that class, and how many it has got.

    Each further wrong guess costs a class less than the one before, so choosing the dearest each time is exact.
    """
    added, total = Counter[str](), unanswered.total()
    losses = [(worth(label, 1) - worth(label, 0), label) for label in classes if unanswered[label] < total]
    heapq.heapify(losses)
    for _ in range(total):
        if not losses or not losses[0][0]:
            break
        _, label = heapq.heappop(losses)
        count = added[label] = added[label] + 1
        yield label, count
        if count < total - unanswered[label]:
            heapq.heappush(losses, (worth(label, count + 1) - worth(label, count), label))
