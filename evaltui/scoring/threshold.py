"""Bounds on a scorer or a metric."""

import math
from typing import Any

from evaltui.core.errors import SuiteError
from evaltui.core.locations import caller
from evaltui.results.plan_records import Bounds
from evaltui.scoring.metric import Metric
from evaltui.scoring.scorer import Scorer


class Threshold:
    """Inclusive bounds: on every item among a suite's `gates`, on the mean among its `scorers`, or on a metric.

    With `by`, a field of the cases' metadata, they must hold in every slice of that field.
    """

    __slots__ = ("bounds", "by", "scorer", "where")

    def __init__(
        self,
        scorer: Scorer[Any, Any] | Metric,
        min: float | None = None,
        max: float | None = None,
        *,
        by: str | None = None,
    ) -> None:
        if not isinstance(scorer, Scorer | Metric):
            raise SuiteError(f"Threshold takes a scorer or a metric first, not {scorer!r}.")
        if min is None and max is None:
            raise SuiteError(f'the threshold for "{scorer.id}" needs min=, max= or both.')
        for bound in (min, max):
            if bound is not None:
                _check_bound(scorer, bound)
        if min is not None and max is not None and min > max:
            raise SuiteError(f'the threshold for "{scorer.id}" has min {min:g} over max {max:g}. Swap them.')
        if scorer.higher_is_better is not None and not scorer.higher_is_better and max is None:
            raise SuiteError(f'lower is better for "{scorer.id}", so a minimum would pass the worst output. Use max=.')
        if by is not None and (not isinstance(by, str) or not by):
            raise SuiteError(f'by= takes one field of the cases\' metadata, such as by="topic", not {by!r}.')
        self.scorer = scorer
        self.bounds = Bounds(None if min is None else float(min), None if max is None else float(max))
        self.by = by
        self.where = caller()


def _check_bound(scorer: Scorer[Any, Any] | Metric, bound: object) -> None:
    if isinstance(bound, bool) or not isinstance(bound, int | float) or not math.isfinite(bound):
        raise SuiteError(f'threshold {bound!r} for "{scorer.id}" is not a finite number.')
    if scorer.scale is not None and not 0 <= bound <= scorer.scale:
        hint = f"; try {bound / 100 * scorer.scale:g}" if scorer.scale < bound <= 100 else ""
        raise SuiteError(
            f'threshold {bound:g} for "{scorer.id}" is out of range. Scores run from 0 to {scorer.scale:g}{hint}.'
        )
