"""Lines up the variants' items by case, and finds those on which they disagree."""

from collections.abc import Sequence
from typing import NamedTuple

from evaltui.results.preferences import TIE
from evaltui.results.records import ItemResult
from evaltui.results.suite_state import SuiteState

ItemKey = tuple[str, int]  # a case's id, and a trial


class CaseGrid(NamedTuple):
    keys: list[ItemKey]
    disagreements: list[ItemKey]
    first_indexes: dict[SuiteState, dict[str, int]]  # of each case's first trial among a suite's items

    def index_of(self, suite: SuiteState, key: ItemKey) -> int | None:
        first = self.first_indexes.get(suite, {}).get(key[0])
        return None if first is None or key[1] >= suite.plan.repeat else first + key[1]

    def item(self, suite: SuiteState, key: ItemKey) -> ItemResult | None:
        index = self.index_of(suite, key)
        return None if index is None else suite.items[index]


def case_grid(members: Sequence[SuiteState]) -> CaseGrid:
    """Line up the variants' items. They disagree on one where a score differs, or only some had an error."""
    first_indexes = {
        suite: {case_id: number * suite.plan.repeat for number, case_id in enumerate(suite.plan.case_ids)}
        for suite in members
    }
    case_ids = dict.fromkeys(case_id for suite in members for case_id in suite.plan.case_ids)
    trials = range(max(suite.plan.repeat for suite in members))
    grid = CaseGrid([(case_id, trial) for case_id in case_ids for trial in trials], [], first_indexes)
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
