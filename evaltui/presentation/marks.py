"""The glyphs and small charts. Each state has a glyph of its own, so that none depends on colour."""

import math
from collections.abc import Sequence
from time import monotonic
from typing import NamedTuple

from evaltui.analysis.item_changes import lower_is_better
from evaltui.presentation import formatting
from evaltui.presentation.styled import Line, StyledText
from evaltui.results.metric_tally import MetricTally
from evaltui.results.plan_records import Bounds, ScorerInfo
from evaltui.results.records import TOLERANCE, JudgeCalls, ScorerResult
from evaltui.results.suite_state import SuiteState
from evaltui.results.tally import Tally

STATUS: dict[str, StyledText] = {
    "passed": ("✓", "good"),
    "low": ("◐", "warn"),
    "failed": ("✗", "bad"),
    "error": ("!", "error bold"),
}
WAITING: StyledText = ("·", "faint")
STALE: StyledText = (" STALE ", "on-warn")
REUSED: StyledText = ("↺", "note")
UNSTABLE: StyledText = ("±", "warn")
LEGEND: tuple[tuple[StyledText, str], ...] = (
    (STATUS["passed"], "passed"),
    (STATUS["low"], "scored outside a threshold"),
    (STATUS["failed"], "missed a gate"),
    (STATUS["error"], "an error, or no evidence for a gate or threshold"),
    (("n/a", "dim"), "not scorable"),
    (("?", "warn"), "no evidence, or not decided yet"),
    (("▲", "good"), "higher than in the last run; green is better, red is worse"),
    (("▼", "bad"), "lower than in the last run"),
    (REUSED, "a reused output, or a cached judgement"),
    (UNSTABLE, "unstable: the case's trials disagree"),
    (("≈", "warn"), "too close to call: the threshold is inside the 95% interval"),
    (("◌", "dim"), "stale: files have changed since it ran"),
)
_LEVELS = "▁▂▃▄▅▆"
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


def spinner() -> StyledText:
    return _SPINNER[int(monotonic() * 10) % len(_SPINNER)], "focus"


def suite_mark(suite: SuiteState) -> StyledText:
    if suite.running:
        return STATUS["failed"] if suite.verdict == "failed" else spinner()
    if suite.stale:
        return "◌", "dim"
    if suite.verdict == "failed":
        return STATUS["failed"]
    if not suite.complete:
        return STATUS["error"]
    return {"passed": STATUS["passed"], "scored": STATUS["low"]}.get(suite.verdict or "", ("·", "dim"))


def miss_style(info: ScorerInfo) -> str:
    return "bad" if info.role == "gate" else "warn"


def result_mark(info: ScorerInfo, result: ScorerResult) -> StyledText:
    if info.role == "gate" and info.misses(result):
        return STATUS["failed"]
    if result.error is not None:
        return STATUS["error"]
    if result.not_scorable is not None:
        return ("?", "warn") if result.not_scorable.lacks_evidence else ("–", "dim")
    if info.role == "tracked":
        return "·", "dim"
    return STATUS["low" if info.misses(result) else "passed"]


def result_cell(info: ScorerInfo, result: ScorerResult, *, colourless: bool) -> list[StyledText]:
    if result.score is None:
        if result.not_scorable is None:
            return [("! error", "error")]
        return [("? n/a", "warn") if result.not_scorable.lacks_evidence else ("n/a", "dim")]
    missed = info.misses(result)
    if info.role == "gate" and (result.raised or result.score in (0, info.scale)):
        cell = [STATUS["failed" if missed else "passed"]]
    else:
        cell = [(formatting.score_text(result.score, info), f"{miss_style(info)} bold" if missed else "")]
        if missed and (colourless or info.role == "gate"):
            cell.append(STATUS["failed" if info.role == "gate" else "low"])
    return cell if result.error is None else [*cell, STATUS["error"]]


def arrow(info: ScorerInfo, difference: float) -> StyledText:
    if abs(difference) <= TOLERANCE:
        return "", ""
    return "▲" if difference > 0 else "▼", "good" if (difference < 0) == lower_is_better(info) else "bad"


def change_arrow(info: ScorerInfo, was: ScorerResult | None, now: ScorerResult | None) -> StyledText:
    """The arrow from one result to another. Empty unless both have a score."""
    if was is None or now is None or was.score is None or now.score is None:
        return "", ""
    return arrow(info, now.score - was.score)


def calls(count: JudgeCalls) -> list[StyledText]:
    return call_counts(count.live, count.cached, "cached") or [("0", "bold")]


def call_counts(live: int, saved: int, saved_as: str) -> list[StyledText]:
    """Write counts such as "4 live 8 cached". Empty if there were no calls."""
    line: list[StyledText] = [(f"{live:,}", "bold" if live else ""), (" live", "dim")]
    if saved:
        return [*line, (f" {saved:,}", "note"), (f" {saved_as}", "dim")]
    return line if live else []


class Gauge(NamedTuple):
    """A value as a share of its scale, with a tick for each of its bounds."""

    share: float
    style: str
    ticks: Sequence[float] = ()


def score_gauge(tally: Tally) -> Gauge:
    info = tally.info
    style = "note" if tally.held is None else "good" if tally.held else miss_style(info)
    ends = _ends(info.bounds if info.role == "threshold" else None)
    return Gauge((tally.mean or 0) / info.scale, style, [end / info.scale for end in ends])


def metric_gauge(tally: MetricTally, held: bool | None) -> Gauge:
    """The gauge of a metric that runs from 0 to 1."""
    return Gauge(tally.value or 0, "note" if held is None else "good" if held else "warn", _ends(tally.info.bounds))


def _ends(bounds: Bounds | None) -> list[float]:
    return [end for end in (bounds.min, bounds.max) if end is not None] if bounds else []


def bar(gauge: Gauge, width: int) -> Line:
    share, style, ticks = gauge
    filled = width if share >= 1 else min(round(share * width), width - 1)
    glyphs = ["━"] * width
    for tick in ticks:
        glyphs[min(max(math.ceil(tick * width) - 1, 0), width - 1)] = "╋"
    return [("".join(glyphs[:filled]), style), ("".join(glyphs[filled:]).replace("━", "─").replace("╋", "┼"), "faint")]


def level(share: float) -> str:
    """One column of a chart. It stays low, so that the charts of neighbouring rows stay apart."""
    return _LEVELS[min(max(round(share * (len(_LEVELS) - 1)), 0), len(_LEVELS) - 1)]


def score_style(info: ScorerInfo, score: float) -> str:
    return "note" if info.bounds is None else "good" if info.bounds.hold(score) else miss_style(info)
