"""Picks out the items and errors that explain a suite's verdict."""

import re
from typing import NamedTuple

from evaltui.core.text import one_line, plural
from evaltui.presentation.formatting import item_name, listing, score_text
from evaltui.results.records import ErrorDetail, ItemResult, ScorerInfo, ScorerResult
from evaltui.results.suite_state import SuiteState

_TRUTH_COLUMN = re.compile(r"expect|answer|reference|truth|gold|ideal|correct|target|label|solution", re.IGNORECASE)


class Miss(NamedTuple):
    """A result that counts against the suite."""

    info: ScorerInfo
    result: ScorerResult

    def text(self, limit: int = 400) -> str:
        info, result = self
        name = f"gate {info.id}" if info.role == "gate" else info.id
        if result.score is None:
            head, why = f"{name} had no evidence", result.not_scorable and result.not_scorable.reason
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
        return any(info.role == "gate" and result.score is not None for info, result in self.misses)


class ErrorGroup(NamedTuple):
    """One error, with all the items that had it."""

    source: str
    message: str
    detail: ErrorDetail | None
    reply: str | None  # the judge's, on the first of the items
    items: list[str]


def misses_of(suite: SuiteState, item: ItemResult) -> list[Miss]:
    """The gates and thresholds that an item lies outside, or gave no evidence for."""
    misses = []
    for key, result in item.results.items():
        info = suite.tallies[key].info
        if info.misses(result) or info.needs_evidence(result):
            misses.append(Miss(info, result))
    return misses


def failing_items(suite: SuiteState, limit: int) -> tuple[list[FailingItem], int]:
    """The worst items, and how many more there are. A low score counts only where its threshold was missed."""
    reasons = suite.decision().reasons
    missed = {reason.figure_id for reason in reasons if reason.is_miss}
    unproven = {reason.figure_id for reason in reasons if reason.kind == "missing_evidence"}
    if not (missed or unproven):
        return [], 0

    def deciding_misses(item: ItemResult) -> list[Miss]:
        misses = misses_of(suite, item)
        return [miss for miss in misses if miss.info.id in (unproven if miss.result.score is None else missed)]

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
    if any(reason.kind == "missing_evidence" for reason in suite.decision().reasons):
        found.append("To apply a gate or threshold to some cases only, write scorer.when(lambda run: …).")
    return found


def _likely_truth_column(suite: SuiteState) -> str | None:
    """A field of the cases' metadata whose name suggests the right answer."""
    items = (item for item in suite.items if item and item.metadata and item.ground_truth is None)
    columns = dict.fromkeys(column for item in items for column in item.metadata or ())
    likely = [column for column in columns if _TRUTH_COLUMN.search(column)]
    return one_line(min(likely, key=len), 60) if likely else None


def _rank(miss: Miss) -> float:
    """Missed gates, then missing evidence, then scores by how far they lie outside their bounds."""
    info, score = miss.info, miss.result.score
    if score is None or info.bounds is None:
        return -2
    if info.role == "gate":
        return -3
    return -min(abs(score - end) for end in (info.bounds.min, info.bounds.max) if end is not None) / info.scale


def errors_of(item: ItemResult) -> list[ErrorGroup]:
    """An item's errors, each as a group that has no items yet."""
    errors = [] if item.error is None else [ErrorGroup("target", item.error, item.error_detail, None, [])]
    for key, result in item.results.items():
        if result.error is not None:
            detail = result.error_detail
            reply = result.steps[-1].reply if detail and detail.kind == "judge" and result.steps else None
            source = f"{key}, {detail.step}" if detail and detail.step else key
            errors.append(ErrorGroup(source, result.error, detail, reply, []))
    return errors


def error_groups(suite: SuiteState) -> list[ErrorGroup]:
    """The suite's own error, then the items', the commonest first. One cause that hit many scorers is one group."""
    groups: dict[object, ErrorGroup] = {}
    sources: dict[object, dict[str, None]] = {}
    for item in suite.items if suite.errors else ():
        if item is None:
            continue
        counted = set()
        for error in errors_of(item):
            detail = error.detail
            key = (
                error.message if detail is None or detail.kind == "judge" else (error.message, detail.file, detail.line)
            )
            sources.setdefault(key, {})[error.source] = None
            if key not in counted:
                counted.add(key)
                groups.setdefault(key, error).items.append(item_name(suite, item))
    found = [group._replace(source=" and ".join(sources[key])) for key, group in groups.items()]
    found.sort(key=lambda group: -len(group.items))
    if suite.ending is not None and suite.ending.error is not None:
        found.insert(0, ErrorGroup("suite", suite.ending.error, suite.ending.error_detail, None, []))
    return found
