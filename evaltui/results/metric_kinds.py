"""The families of built-in metrics, and the quantities that evaltui measures on every item."""

from collections.abc import Callable
from operator import attrgetter

from evaltui.results.records import ItemResult

CLASS_KINDS = ("f1", "precision", "recall", "accuracy")
PASS_KINDS = ("pass_at", "pass_all")
NUMBER_KINDS = ("mean", "total", "percentile")

QUANTITIES: dict[str, Callable[[ItemResult], float | None]] = {
    "latency_ms": attrgetter("duration_ms"),
    "first_token_ms": attrgetter("first_token_ms"),
    "tokens": attrgetter("tokens"),
    "cost": attrgetter("cost"),
}
