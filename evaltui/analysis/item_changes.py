"""Matches a suite's items and means with those of another run, and tells what has changed."""

from evaltui.core.media import hide_media
from evaltui.core.values import to_text
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.records import TOLERANCE, ItemResult
from evaltui.results.suite_state import SuiteState

ItemPair = tuple[ItemResult, ItemResult]  # before and after


class ItemFinder:
    """Finds a suite's items by case id and trial."""

    def __init__(self, suite: SuiteState) -> None:
        self.suite = suite
        self._positions: dict[str, int] | None = None

    def index(self, case_id: str, trial: int, guess: int = 0) -> int | None:
        """The index of a case's trial. `guess` is the case's position in another run, which is tried first."""
        ids, repeat = self.suite.plan.case_ids, self.suite.plan.repeat
        position: int | None = guess
        if guess >= len(ids) or ids[guess] != case_id:
            if self._positions is None:
                self._positions = {known_id: number for number, known_id in enumerate(ids)}
            position = self._positions.get(case_id)
        return None if position is None or trial >= repeat else position * repeat + trial

    def item(self, case_id: str, trial: int, guess: int = 0) -> ItemResult | None:
        index = self.index(case_id, trial, guess)
        return None if index is None else self.suite.items[index]

    def counterpart(self, item: ItemResult) -> ItemResult | None:
        return self.item(item.id, item.trial, item.position)


def paired_items(before: SuiteState, after: SuiteState) -> list[ItemPair]:
    finder = ItemFinder(before)
    return [(was, now) for now in after.items if now is not None and (was := finder.counterpart(now)) is not None]


def differs(before: ItemResult | None, after: ItemResult) -> bool:
    """Whether the item is new, or its answer, a score or the presence of an error has changed."""
    if before is None or shown_output(before) != shown_output(after) or before.has_error != after.has_error:
        return True
    for key, result in after.results.items():
        was, now = before.results.get(key, result).score, result.score
        if (was is None) != (now is None) or abs((was or 0) - (now or 0)) > TOLERANCE:
            return True
    return False


def shown_output(item: ItemResult) -> object:
    """The final answer of a transcript, and any other output as it is."""
    text = item.output_text
    may_be_whole = text is not None and (text.startswith(("{", "[")) or "B]" in text)  # data, or text with media
    return item.output if text is None or (may_be_whole and text == hide_media(to_text(item.output))) else text


def mean_changes(before: SuiteState, after: SuiteState) -> dict[str, float] | None:
    """How each mean and metric has moved. None if either run is partial, since the means then cover different cases."""
    if any(len(run.arrivals) < run.plan.total_cases * run.plan.repeat for run in (before, after)):
        return None
    pairs = [(key, before.tallies.get(key), tally) for key, tally in after.tallies.items()]
    earlier = before.metric_values()
    return {key: value - earlier[key] for key, value in after.metric_values().items() if key in earlier} | {
        key: now.mean - was.mean * now.info.scale / was.info.scale
        for key, was, now in pairs
        if was is not None and was.mean is not None and now.mean is not None
    }


def lower_is_better(info: ScorerInfo) -> bool:
    """Whether low scores are good: the scorer says so, or the suite gives it a maximum alone."""
    return not info.higher_is_better or (info.bounds is not None and info.bounds.min is None)


def worst_score(info: ScorerInfo) -> float:
    return info.scale if lower_is_better(info) else 0.0
