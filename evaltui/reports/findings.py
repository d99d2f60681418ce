"""Picks out the items and errors that explain a suite's verdict."""

from typing import NamedTuple

from evaltui.base.text import one_line
from evaltui.reports.wording import item_name, score_text
from evaltui.results.records import ErrorDetail, ItemResult, ScorerInfo, ScorerResult
from evaltui.results.suite_state import SuiteState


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
    """The gates that an item missed or gave no evidence for, and the thresholds that it lies outside."""
    misses = []
    for key, result in item.results.items():
        info = suite.tallies[key].info
        if info.misses(result) or (info.role == "gate" and result.not_scorable and result.not_scorable.lacks_evidence):
            misses.append(Miss(info, result))
    return misses


def failing_items(suite: SuiteState, limit: int) -> tuple[list[FailingItem], int]:
    """The worst items, and how many more there are. A low score counts only where its threshold was missed."""
    deciding = {tally.info.id for tally in suite.missed()}
    deciding |= {key for key, tally in suite.tallies.items() if tally.info.role == "gate" and tally.missing_evidence}
    if not deciding:
        return [], 0

    def deciding_misses(item: ItemResult) -> list[Miss]:
        return [miss for miss in misses_of(suite, item) if miss.info.id in deciding]

    ranked = []
    for index, item in enumerate(suite.items):
        if item is not None and (misses := deciding_misses(item)):
            ranked.append((min(map(_rank, misses)), index, item))
    ranked.sort()
    worst = [FailingItem(item, deciding_misses(item)) for _, _, item in ranked[:limit]]
    return worst, len(ranked) - len(worst)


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
