"""Finds the groups of cases in which failures gather beyond chance. A case's trials count once."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import compress
from weakref import WeakKeyDictionary

from evaltui.analysis.error_causes import Error, causes_of, error_kind
from evaltui.analysis.significance import fisher_p
from evaltui.analysis.statistics import tarone_level
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.records import ItemResult, ScorerResult
from evaltui.results.report_records import HotSpot
from evaltui.results.slices import label_text, slice_values
from evaltui.results.suite_state import SuiteState
from evaltui.results.tally import BUCKETS

MAX_HOT_SPOTS = 10
TRACE_FIELDS = ("tool", "tool_error", "error")  # the groups that are no metadata
METADATA_PREFIX = "metadata."
_LEAST_FAILING = 3
_LEAST_ODDS_RATIO = 1.5  # in a large suite, a difference can be real and still too small to matter
_LONGEST_VALUE = 80  # a longer value is text, and no category

Group = tuple[str, str]  # a field and a value

_found: WeakKeyDictionary[SuiteState, list[HotSpot]] = WeakKeyDictionary()  # every report asks


def hot_spots(suite: SuiteState) -> list[HotSpot]:
    """The worst first. Where failures fall at random, there is one in at most `ALPHA` of runs."""
    if suite.running:
        return []
    if suite not in _found:
        is_failing = _failure_test(suite)
        _found[suite] = [] if is_failing is None else _search(suite.finished_items(), is_failing)
    return _found[suite]


def _failure_test(suite: SuiteState) -> Callable[[ItemResult], bool] | None:
    """How to tell a failing item, or None if the totals show that there is none.

    Where no scorer has bounds, a score in the worse half of its scale fails.
    """
    tallies, half = suite.tallies.values(), BUCKETS // 2
    tracked = [
        tally.info
        for tally in tallies
        if any(tally.histogram[:half] if tally.info.higher_is_better else tally.histogram[half:])
    ]
    if any(tally.info.bounds for tally in tallies):
        tracked = []
    metrics = [tally for tally in suite.metrics.values() if tally.misses and tally.info.bounds is None]
    if not (tracked or metrics):
        return (lambda item: suite.status_of(item) != "passed") if suite.has_failing_items else None

    def is_failing(item: ItemResult) -> bool:
        for tally in metrics:
            if tally.miss(item):
                return True
        return suite.status_of(item) != "passed" or any(_is_poor(info, item) for info in tracked)

    return is_failing


def _is_poor(info: ScorerInfo, item: ItemResult) -> bool:
    score = item.results[info.id].score if info.id in item.results else None
    return score is not None and (score < info.scale / 2 if info.higher_is_better else score > info.scale / 2)


def group_field(name: str) -> str:
    """Name a metadata field among the groups. One that is named like a trace's field becomes "metadata.tool"."""
    return METADATA_PREFIX + name if name.casefold() in TRACE_FIELDS else name


def groups_of(item: ItemResult) -> Iterator[Group]:
    """An item's metadata values, the tools that it called, and the kinds of error that those raised."""
    for field, value in (item.metadata or {}).items():
        if type(value) is list:
            yield from ((group_field(field), text) for text in slice_values(item.metadata, field))
        elif value is not None and type(value) is not dict and 0 < len(text := label_text(value)) <= _LONGEST_VALUE:
            yield group_field(field), text
    if item.spans:
        tools = [span for span in item.spans if span.kind == "tool"]
        yield from {("tool", span.name) for span in tools}
        yield from {("tool_error", f"{span.name}: {error_kind(span.error)}") for span in tools if span.error}


def _search(items: list[ItemResult], is_failing: Callable[[ItemResult], bool]) -> list[HotSpot]:
    failures = list(map(is_failing, items))
    failing = list(compress(items, failures))
    failing_cases = {item.id for item in failing}
    if len(failing_cases) < _LEAST_FAILING:
        return []
    members: defaultdict[Group, list[str]] = defaultdict(list)  # the case of each item
    misses: defaultdict[Group, int] = defaultdict(int)  # failing items
    for item, fails in zip(items, failures, strict=True):
        for group in groups_of(item) if item.metadata or item.spans else ():
            members[group].append(item.id)
            misses[group] += fails
    total, failed = len({item.id for item in items}), len(failing_cases)
    p_values, floors = {}, []
    for group, ids in members.items():
        if len(ids) >= _LEAST_FAILING:
            cases = set(ids)
            size, hits = len(cases), len(cases & failing_cases)
            floors.append(fisher_p(min(size, failed), size, failed, total))
            elsewhere = failed - hits
            has_worse_odds = hits * (total - size - elsewhere) > _LEAST_ODDS_RATIO * elsewhere * (size - hits)
            if hits >= _LEAST_FAILING and has_worse_odds:
                p_values[group] = fisher_p(hits, size, failed, total)
    level = tarone_level(floors)
    spots = [
        HotSpot(*group, len(members[group]), misses[group])
        for group, p_value in p_values.items()
        if p_value <= level and misses[group]
    ]
    spots.sort(key=lambda spot: (-spot.failing / spot.items, -spot.failing, spot.field, spot.value))
    return (spots + _main_error(failing, failed))[:MAX_HOT_SPOTS]


def _main_error(failing: list[ItemResult], failing_cases: int) -> list[HotSpot]:
    """The kind of error behind most of the failures, if chance does not explain that it is most.

    Every item with an error fails, so the test of the other groups would name any error at all.
    """
    errors = [(item, error) for item in failing for error in _errors(item)]
    causes = causes_of(error for _, error in errors)
    members: defaultdict[str, set[tuple[str, int]]] = defaultdict(set)
    for item, error in errors:
        members[causes[error].label].add((item.id, item.trial))
    for label, trials in sorted(members.items()):
        lead = 2 * len({case_id for case_id, _ in trials}) - failing_cases
        if lead > 3 * math.sqrt(failing_cases):  # three standard errors over a half
            return [HotSpot("error", label, len(trials), len(trials))]
    return []


def error_labels(item: ItemResult) -> list[str]:
    """The kinds of an item's errors, as hot spots name them."""
    return [cause.label for cause in causes_of(_errors(item)).values()] if item.has_error else []


def _errors(item: ItemResult) -> Iterator[Error]:
    parts: list[ItemResult | ScorerResult] = [item, *item.results.values()]
    for part in parts:
        if part.error is not None:
            yield part.error, part.error_detail
