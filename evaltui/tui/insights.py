"""What the panels show of a suite besides its own state: its last run, its trend, its noise and its cost."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from evaltui.base.settings import Price
from evaltui.base.values import to_text
from evaltui.reports.wording import dollars_text
from evaltui.results.comparison import compare_suites
from evaltui.results.pricing import cost
from evaltui.results.records import TOLERANCE, Estimate, ItemResult, Usage
from evaltui.results.statistics import estimate
from evaltui.results.suite_state import SuiteState
from evaltui.store.history import History
from evaltui.tui.background import Answers

NO_ESTIMATE = Estimate(None)
_LARGE = 2000  # items; loading a past run of more would slow the run under way


class Past(NamedTuple):
    previous: SuiteState | None
    trend: list[dict[str, float]]


class Noise(NamedTuple):
    estimates: dict[str, Estimate]
    unstable: frozenset[str]


NO_NOISE = Noise({}, frozenset())


class Finder:
    """Finds a suite's items by case id and trial."""

    def __init__(self, suite: SuiteState) -> None:
        self.suite = suite
        self._positions: dict[str, int] | None = None

    def index(self, case_id: str, trial: int, guess: int = 0) -> int | None:
        """`guess` is the case's position in another run, where it mostly still is."""
        ids, repeat = self.suite.plan.case_ids, self.suite.plan.repeat
        position: int | None = guess
        if guess >= len(ids) or ids[guess] != case_id:
            if self._positions is None:
                self._positions = {each: number for number, each in enumerate(ids)}
            position = self._positions.get(case_id)
        return None if position is None or trial >= repeat else position * repeat + trial

    def twin(self, item: ItemResult) -> ItemResult | None:
        index = self.index(item.id, item.trial, item.position)
        return None if index is None else self.suite.items[index]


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
    return item.output if text is None or (text.startswith(("{", "[")) and text == to_text(item.output)) else text


def tool_calls_of(item: ItemResult) -> list[dict[str, Any]]:
    return [call for message in item.messages for call in message.get("tool_calls", ())]


class Insights:
    """Each method returns at once, with what is known so far."""

    def __init__(self, answers: Answers, history: History | None, prices: Mapping[str, Price]) -> None:
        self._answers, self._history, self._prices = answers, history, prices

    def past(self, suite: SuiteState) -> Past | None:
        """None while it loads."""
        history, known = self._history, suite.previous
        if history is None or suite.history_id is None:  # a report from elsewhere has no past here
            return Past(known, [])
        loads = known is None and not (suite.running and len(suite.items) > _LARGE)

        def load() -> Past:
            return Past(history.previous(suite) if loads else known, history.trend(suite))

        return self._answers.get(("past", suite.name), (suite.history_id, loads), load)

    def previous(self, suite: SuiteState) -> SuiteState | None:
        past = self.past(suite)
        return suite.previous or (past.previous if past else None)

    def noise(self, suite: SuiteState) -> Noise:
        def work() -> Noise:
            estimates = {key: estimate(suite, key) for key, tally in suite.tallies.items() if tally.scored}
            return Noise(estimates, frozenset(case for each in estimates.values() for case in each.unstable_items))

        return NO_NOISE if suite.running else self._answers.get(("noise", suite.name), suite, work) or NO_NOISE

    def changes(self, suite: SuiteState) -> dict[str, float]:
        """How each mean has moved since the last run. If either run is partial, on the cases that both have."""
        before = self.previous(suite)
        if before is None or suite.running:
            return {}
        if all(len(each.arrivals) >= each.plan.total_cases * each.plan.repeat for each in (before, suite)):
            pairs = [(key, before.tallies.get(key), tally) for key, tally in suite.tallies.items()]
            return {
                key: now.mean - was.mean * now.info.scale / was.info.scale
                for key, was, now in pairs
                if was is not None and was.mean is not None and now.mean is not None
            }

        def paired() -> dict[str, float]:
            return {each.id: each.difference for each in compare_suites(before, suite).scorers}

        return self._answers.get(("changes", suite.name), (before, suite), paired) or {}

    def cost_text(self, usages: tuple[Usage, ...]) -> str:
        def ask_library() -> str:
            dollars = cost(usages, self._prices, use_library=True)
            return "cost unknown" if dollars is None else dollars_text(dollars)

        if (own := cost(usages, self._prices, use_library=False)) is not None:
            return dollars_text(own)
        return self._answers.get("cost", usages, ask_library, or_last=True) or "cost …"
