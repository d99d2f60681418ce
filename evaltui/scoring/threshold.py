"""Bounds on a scorer."""

import math
from typing import Any

from evaltui.core.errors import SuiteError
from evaltui.core.locations import caller
from evaltui.results.records import Bounds
from evaltui.scoring.scorer import Scorer


class Threshold:
    """Inclusive bounds: on every item among a suite's `gates`, and on the mean among its `scorers`."""

    __slots__ = ("bounds", "scorer", "where")

    def __init__(self, scorer: Scorer[Any, Any], min: float | None = None, max: float | None = None) -> None:
        if not isinstance(scorer, Scorer):
            raise SuiteError(f"Threshold takes a scorer first, not {scorer!r}.")
        if min is None and max is None:
            raise SuiteError(f'the threshold for "{scorer.id}" needs min=, max= or both.')
        for bound in (min, max):
            if bound is not None:
                _check_bound(scorer, bound)
        if min is not None and max is not None and min > max:
            raise SuiteError(f'the threshold for "{scorer.id}" has min {min:g} over max {max:g}. Swap them.')
        if not scorer.higher_is_better and max is None:
            raise SuiteError(f'lower is better for "{scorer.id}", so a minimum would pass the worst output. Use max=.')
        self.scorer = scorer
        self.bounds = Bounds(None if min is None else float(min), None if max is None else float(max))
        self.where = caller()


def _check_bound(scorer: Scorer[Any, Any], bound: object) -> None:
    if isinstance(bound, bool) or not isinstance(bound, int | float) or not math.isfinite(bound):
        raise SuiteError(f'threshold {bound!r} for "{scorer.id}" is not a finite number.')
    if not 0 <= bound <= scorer.scale:
        hint = f"; try {bound / 100 * scorer.scale:g}" if scorer.scale < bound <= 100 else ""
        raise SuiteError(
            f'threshold {bound:g} for "{scorer.id}" is out of range. Scores run from 0 to {scorer.scale:g}{hint}.'
        )
