"""A comparison, in words."""

import re
from typing import NamedTuple

from evaltui.analysis.comparison import RunComparison, SuiteComparison
from evaltui.analysis.eval_changes import EvalChange
from evaltui.analysis.metric_changes import MetricChange
from evaltui.analysis.prompt_changes import PromptChange
from evaltui.analysis.score_changes import ItemChange, ScorerChange
from evaltui.core.text import plural
from evaltui.presentation.formatting import dollars_text, duration, joined, listing
from evaltui.presentation.metrics import size_text, value_text
from evaltui.presentation.styled import Cell, Style, StyledText
from evaltui.presentation.word_diff import word_diff
from evaltui.results.records import TOLERANCE

MAX_CHANGES = 10
MAX_PROMPT_CHANGES = 3
_CONTEXT = 40  # characters shown around an edit to a prompt
_MAX_PIECES = 15


class ChangeRow(NamedTuple):
    """How a scorer's mean or a metric moved, as the cells of a table."""

    change: ScorerChange | MetricChange
    values: str  # before and after
    difference: str
    finding: Cell
    interval: str = ""
    cases: int | None = None  # that a scorer scored both times

    @property
    def cases_text(self) -> str:
        return "" if self.cases is None else f"{self.cases:,}"


def conclusion(comparison: RunComparison) -> tuple[str, Style]:
    if comparison.regressed:
        return "Regressed", "bad"
    if not comparison.has_pairs:
        return "Nothing to compare: no case has a score from the same scorer on both sides", "warn"
    if not comparison.complete:
        return "Not everything was compared, so a regression could hide", "warn"
    if any(suite.partial for suite in comparison.suites):
        return "No gate newly misses; only part of the cases ran, so their means decide nothing", "note"
    if gone := sum(len(suite.removed_scorers) for suite in comparison.suites):
        return f"No regression beyond noise, but {plural(gone, 'scorer')} of the baseline had no counterpart", "warn"
    if any(suite.eval_changed for suite in comparison.suites):
        return "No regression beyond noise, but the eval itself changed", "warn"
    return "No regression beyond noise", "good"


def eval_change_lines(suite: SuiteComparison) -> list[str]:
    """Each change to the eval itself, with the first cases that it touched."""
    return [
        f"{change.text}: {_first_cases(change)}" if change.cases else change.text
        for change in suite.eval_changes
        if change.kind != "outputs"
    ]


def _first_cases(change: EvalChange) -> str:
    more = (change.count or 0) - 3
    return listing(list(change.cases[:3])) + (f" and {more:,} more" if more > 0 else "")


def prompt_change_title(change: PromptChange) -> str:
    return f"the agent's {change.part} changed in {plural(change.cases, 'case')}"


def prompt_change_words(change: PromptChange, *, brackets: bool) -> list[StyledText]:
    """The edit on one line, with a few words around it."""
    if change.part == "model":
        return [(f"{change.before} → {change.after}", "")]
    pieces = word_diff(change.before, change.after, brackets=brackets, context=_CONTEXT)
    words = []
    for text, style in pieces[:_MAX_PIECES]:
        limit = _CONTEXT * (4 if style else 1)
        words.append(
            (re.sub(r"\s+", " ", text if len(text) <= limit * 2 else f"{text[:limit]} … {text[-limit:]}"), style)
        )
    return [*words, (" …", "note")] if len(pieces) > _MAX_PIECES else words


def run_notes(comparison: RunComparison) -> list[str]:
    lists = {"new suites": comparison.new_suites, "removed suites": comparison.removed_suites}
    return [f"{label}: {listing(names)}" for label, names in lists.items() if names]


def suite_notes(suite: SuiteComparison) -> list[str]:
    lists = {"new item": suite.new_items, "new scorer": suite.new_scorers}
    notes = [f"{plural(len(names), noun)}: {listing(names)}" for noun, names in lists.items() if names]
    was, now = suite.target_before, suite.target_after
    figures = []
    if was.latency_ms is not None and now.latency_ms is not None:
        figures.append(f"{duration(was.latency_ms)} → {duration(now.latency_ms)}")
    if was.tokens is not None and now.tokens is not None:
        figures.append(f"{was.tokens:,.0f} → {now.tokens:,.0f} tokens")
    if was.cost is not None and now.cost is not None:
        figures.append(f"{dollars_text(was.cost)} → {dollars_text(now.cost)}")
    return [*notes, f"mean target call: {joined(figures)}"] if figures else notes


def title(suite: SuiteComparison) -> str:
    return suite.name if suite.before_name == suite.name else f"{suite.before_name} → {suite.name}"


def counts_text(suite: SuiteComparison) -> str:
    paired = plural(suite.paired_items, "paired case")
    changed = f"; {plural(suite.changed_outputs, 'output')} changed" if suite.changed_outputs else ""
    return f"{paired}: {len(suite.regressions):,} worse, {len(suite.improvements):,} better{changed}"


def change_rows(suite: SuiteComparison) -> list[ChangeRow]:
    return [*map(_scorer_row, suite.scorers), *map(_metric_row, suite.metrics)]


def _scorer_row(scorer: ScorerChange) -> ChangeRow:
    digits = _digits(scorer.difference)
    difference = scorer.difference if abs(scorer.difference) > TOLERANCE else 0.0
    interval = "[{:+.{n}f}, {:+.{n}f}]".format(*scorer.interval, n=digits) if scorer.interval and scorer.changed else ""
    values, finding = _from_to(scorer.before, scorer.after), _scorer_finding(scorer)
    return ChangeRow(scorer, values, f"{difference:+.{digits}f}", finding, interval, scorer.pairs)


def _metric_row(metric: MetricChange) -> ChangeRow:
    values = f"{value_text(metric.before, metric.info)} → {value_text(metric.after, metric.info)}"
    difference = ("-" if metric.difference < 0 else "+") + size_text(metric.difference, metric.info)
    return ChangeRow(metric, values, difference, _metric_finding(metric))


def _scorer_finding(scorer: ScorerChange) -> tuple[str, Style]:
    lost = f"; {scorer.lost:,} lost their score" if scorer.lost else ""
    if scorer.regressed:
        return ("gate newly misses" if scorer.newly_missed else "regressed") + lost, "bad"
    if scorer.significant:
        return (f"improved{lost}", "good") if scorer.direction == "better" else (f"worse on this part{lost}", "warn")
    return ("within noise" if scorer.changed else "unchanged") + lost, "warn" if lost else "dim"


def _metric_finding(change: MetricChange) -> Cell:
    if change.regressed:
        return "regressed", "bad"
    if change.direction == "same":
        return "unchanged", "dim"
    if change.p_value is None:
        return f"{change.direction or 'changed'}; noise unknown", "warn" if change.direction == "worse" else "dim"
    if not change.significant:
        return "within noise", "dim"
    return ("improved", "good") if change.direction == "better" else (change.direction or "changed", "warn")


def item_text(item: ItemChange) -> str:
    parts = [f"{score.scorer_id} {_from_to(score.before, score.after)}" for score in item.scores]
    if item.error is not None:
        parts.insert(0, "now has an error" if item.error == "new" else "its error is gone")
    if item.error != "new":
        parts += [f"{key} lost its score" for key in item.lost_scores]
    if item.error != "gone":
        parts += [f"{key} now has a score" for key in item.gained_scores]
    return listing(parts, 4, width=100)


def largest(items: list[ItemChange]) -> list[ItemChange]:
    def size(item: ItemChange) -> tuple[bool, float]:
        broke = item.error == "new" or bool(item.lost_scores) or any(score.newly_missed for score in item.scores)
        return broke, max((abs(score.after - score.before) for score in item.scores), default=0.0)

    return sorted(items, key=size, reverse=True)[:MAX_CHANGES]


def _digits(difference: float) -> int:
    return next((digits for digits in range(2, 7) if round(difference, digits)), 2)


def _from_to(before: float, after: float) -> str:
    digits = _digits(after - before)
    return f"{before:.{digits}f} → {after:.{digits}f}"
