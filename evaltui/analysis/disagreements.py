"""Lines up the variants' items by case, and finds those on which they disagree."""

from collections.abc import Sequence
from typing import NamedTuple

from evaltui.analysis.item_changes import ItemFinder
from evaltui.results.preferences import TIE
from evaltui.results.records import ItemResult
from evaltui.results.suite_state import SuiteState

ItemKey = tuple[str, int]  # a case's id, and a trial


class CaseGrid(NamedTuple):
    keys: list[ItemKey]
    disagreements: list[ItemKey]
    finders: dict[SuiteState, ItemFinder]

    def item(self, suite: SuiteState, key: ItemKey) -> ItemResult | None:
        return self.finders[suite].item(*key) if suite in self.finders else None


def case_grid(members: Sequence[SuiteState]) -> CaseGrid:
    """Line up the variants' items. They disagree on one where a score differs, or only some had an error."""
    case_ids = dict.fromkeys(case_id for suite in members for case_id in suite.plan.case_ids)
    trials = range(max(suite.plan.repeat for suite in members))
    grid = CaseGrid(
        [(case_id, trial) for case_id in case_ids for trial in trials],
        [],
        {suite: ItemFinder(suite) for suite in members},
    )
    pairwise = {info.id for suite in members for info in suite.plan.scorers if info.pairwise}
    for key in grid.keys:
        items = [item for suite in members if (item := grid.item(suite, key))]
        if _disagree(items, pairwise):
            grid.disagreements.append(key)
    return grid


def _disagree(items: list[ItemResult], pairwise: set[str]) -> bool:
    outcomes = set()
    for item in items:
        scores = []
        for key, result in item.results.items():
            if key not in pairwise:
                scores.append(result.score)
            elif result.score not in (None, TIE):
                return True
        outcomes.add((item.has_error, *(scores if item.results else [item.answer])))
    return len(outcomes) > 1
