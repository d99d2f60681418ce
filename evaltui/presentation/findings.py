"""Picks out the items and errors that explain a suite's verdict."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from evaltui.analysis.error_causes import Cause, causes_of
from evaltui.core.lazy import lazy_pattern
from evaltui.core.text import did_you_mean, one_line, plural
from evaltui.presentation.formatting import item_name, listing, score_text
from evaltui.results.metric_kinds import QUANTITIES
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.records import ErrorDetail, ItemResult, NotScorable, ScorerResult
from evaltui.results.slices import slice_values
from evaltui.results.suite_state import SuiteState

_TRUTH_COLUMN = lazy_pattern(r"expect|answer|reference|truth|gold|ideal|correct|target|label|solution", re.IGNORECASE)


class Miss(NamedTuple):
    """A result that counts against the suite."""

    info: ScorerInfo
    result: ScorerResult
    of_metric: bool = False  # then `info` and `result` stand in for the metric and the item's part in it

    def text(self, limit: int = 400) -> str:
        info, result = self.info, self.result
        name = f"gate {info.id}" if info.role == "gate" else info.id
        if result.score is None:
            head, why = f"{name} had no evidence", result.not_scorable and result.not_scorable.reason
        elif self.of_metric:
            head, why = name, result.reason
        elif result.raised:
            head, why = f"{name} raised", result.error
        else:
            head, why = f"{name} scored {score_text(result.score, info)}", result.reason
        return f"{head}: {one_line(why, limit)}" if why else head


class FailingItem(NamedTuple):
    item: ItemResult
    misses: list[Miss]

    @property
    def missed_gate(self) -> bool:
        return any(miss.info.role == "gate" and miss.result.score is not None for miss in self.misses)


class ErrorGroup(NamedTuple):
    """One cause of errors, with all the items that had it, and the first one's message."""

    source: str
    message: str
    detail: ErrorDetail | None
    reply: str | None = None  # the judge's, on the first of the items
    items: Sequence[str] = ()
    wordings: int = 1  # how many different messages it had

    def text(self, limit: int) -> str:
        """The message, cut to about `limit` characters, and how many others like it there are."""
        lines = self.message[:limit].strip().split("\n")
        cut = " …" if len(lines) > 12 or len(self.message) > limit else ""
        others = f"\n(and {plural(self.wordings - 1, 'similar message')})" if self.wordings > 1 else ""
        return "\n".join(lines[:12]) + cut + others


def misses_of(suite: SuiteState, item: ItemResult) -> list[Miss]:
    """The gates, thresholds and bounded metrics that an item lies outside, or gave no evidence for."""
    misses = []
    for key, result in item.results.items():
        info = suite.tallies[key].info
        if info.misses(result) or info.needs_evidence(result):
            misses.append(Miss(info, result))
    for metric, miss in suite.metric_misses(item):
        skip = NotScorable("", miss.reason, lacks_evidence=True) if miss.value is None else None
        result = ScorerResult(miss.value, miss.reason, None, skip, ())
        misses.append(Miss(ScorerInfo(metric.id, "threshold", {}, metric.bounds), result, of_metric=True))
    return misses


def failing_items(suite: SuiteState, limit: int) -> tuple[list[FailingItem], int]:
    """The worst items, and how many more there are. A low score counts only where its threshold was missed."""
    reasons = suite.decision().reasons
    missed = {reason.figure_id for reason in reasons if reason.is_miss}
    unproven = {reason.figure_id for reason in reasons if reason.kind == "missing_evidence"}
    if not (missed or unproven):
        return [], 0

    sliced = {figure.id: (figure.by, figure.missed_slices()) for figure in suite.figures() if figure.by}

    def decides(miss: Miss, item: ItemResult) -> bool:
        key = miss.info.id
        if miss.result.score is None or key not in sliced:
            return key in (unproven if miss.result.score is None else missed)
        field, values = sliced[key]
        return key in missed and not values.keys().isdisjoint(slice_values(item.metadata, field))

    def deciding_misses(item: ItemResult) -> list[Miss]:
        return [miss for miss in misses_of(suite, item) if decides(miss, item)]

    ranked = []
    for index, item in enumerate(suite.items):
        if item is not None and (misses := deciding_misses(item)):
            ranked.append((min(map(_rank, misses)), index, item))
    ranked.sort()
    worst = [FailingItem(item, deciding_misses(item)) for _, _, item in ranked[:limit]]
    return worst, len(ranked) - len(worst)


def hints(suite: SuiteState) -> list[str]:
    """Advice on scorers that the cases give too little to work with."""
    found = []
    if guessing := [tally for tally in suite.tallies.values() if tally.compared_with_question]:
        names = listing([tally.info.id for tally in guessing], 4)
        count = plural(max(tally.compared_with_question for tally in guessing), "item")
        column = _likely_truth_column(suite)
        mend = (
            f'If "{column}" holds the right answer, name it ground_truth' if column else "Add one, or pass reference="
        )
        found.append(f"{names} compared the answer with the question on {count} with no ground_truth. {mend}.")
    unproven = [reason.figure_id for reason in suite.decision().reasons if reason.kind == "missing_evidence"]
    metrics = [tally.info for key, tally in suite.metrics.items() if key in unproven]
    if any(key in suite.tallies for key in unproven) or any(info.scorer for info in metrics):
        found.append("To apply a gate or threshold to some cases only, write scorer.when(lambda run: …).")
    for tally in suite.metrics.values():
        name = tally.info.of
        if name and name not in QUANTITIES and tally.missing_evidence and (tally.info in metrics or not tally.covered):
            found.append(_measure_hint(suite, name))
    return found


def _measure_hint(suite: SuiteState, name: str) -> str:
    measured = {known for item in suite.finished_items() for known in item.measures}
    if name in measured:
        return f'Call measure("{name}", …) for every item, with 0 where there is nothing to count.'
    return f'Nothing called measure("{name}", …).' + did_you_mean(name, [*measured, *QUANTITIES, *suite.tallies])


def _likely_truth_column(suite: SuiteState) -> str | None:
    """A field of the cases' metadata whose name suggests the right answer."""
    items = (item for item in suite.items if item and item.metadata and item.ground_truth is None)
    columns = dict.fromkeys(column for item in items for column in item.metadata or ())
    likely = [column for column in columns if _TRUTH_COLUMN.search(column)]
    return one_line(min(likely, key=len), 60) if likely else None


def _rank(miss: Miss) -> float:
    """Return a miss's sort key: gates, then missing evidence, then scores by how far they lie outside their bounds."""
    info, score = miss.info, miss.result.score
    if score is None or info.bounds is None:
        return -2
    if info.role == "gate":
        return -3
    distance = info.bounds.distance(score)
    return 1 / (1 + distance) - 1 if miss.of_metric else -min(distance / info.scale, 1)  # a metric has no scale


def errors_of(item: ItemResult) -> list[ErrorGroup]:
    """An item's errors, each as a group that has no items yet."""
    source = (item.error_detail and item.error_detail.step) or "target"
    errors = [] if item.error is None else [ErrorGroup(source, item.error, item.error_detail)]
    for key, result in item.results.items():
        if result.error is not None:
            detail = result.error_detail
            reply = result.steps[-1].reply if detail and detail.kind == "judge" and result.steps else None
            source = f"{key}, {detail.step}" if detail and detail.step else key
            errors.append(ErrorGroup(source, result.error, detail, reply))
    return errors


def error_groups(suite: SuiteState) -> list[ErrorGroup]:
    """The suite's own error, then the items', the commonest first. One cause that hit many scorers is one group."""
    errors = [(item, error) for item in suite.finished_items() for error in errors_of(item)] if suite.errors else []
    causes = causes_of((error.message, error.detail) for _, error in errors)
    members: dict[Cause, list[tuple[ItemResult, ErrorGroup]]] = {}
    for item, error in errors:
        members.setdefault(causes[error.message, error.detail], []).append((item, error))
    found = [
        pairs[0][1]._replace(
            source=" and ".join(dict.fromkeys(error.source for _, error in pairs)),
            items=[item_name(suite, item) for item in {id(item): item for item, _ in pairs}.values()],
            wordings=len({error.message for _, error in pairs}),
        )
        for pairs in members.values()
    ]
    for key, tally in suite.metrics.items():
        if tally.computed is not None and tally.computed.error_detail is not None:
            found.append(ErrorGroup(f"metric {key}", tally.computed.error or "", tally.computed.error_detail))
    found.sort(key=lambda group: -len(group.items))
    if suite.ending is not None and suite.ending.error is not None:
        found.insert(0, ErrorGroup("suite", suite.ending.error, suite.ending.error_detail))
    return found
