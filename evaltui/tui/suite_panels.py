"""The suites, and the scorers of the selected one."""

import re

from textual import events

from evaltui.base.text import one_line
from evaltui.reports import wording
from evaltui.results.records import TOLERANCE, Estimate
from evaltui.results.suite_state import SuiteState
from evaltui.results.tally import Tally
from evaltui.tui import marks
from evaltui.tui.canvas import Canvas, ListPanel
from evaltui.tui.insights import NO_ESTIMATE
from evaltui.tui.lines import Column, Line, Span, cells, fit, inked, join, table, width_of
from evaltui.tui.view import View

_SHOWN_ELSEWHERE = re.compile("^missed on|not scorable$|better$")  # notes that a column or a mark gives
STALE: Span = (" STALE ", "on-warn")


class SuitesPanel(ListPanel):
    def __init__(self, view: View) -> None:
        super().__init__("suites")
        self.view = view
        self.heading = [("Suites", "")]

    def _unloaded(self) -> list[str]:
        known = {suite.plan.path for suite in self.view.suites}
        paths = [path for path in self.view.state.pending if path not in known]
        return [one_line(path.rpartition("/")[2].removesuffix("_suite.py"), 40) for path in paths]

    def wanted_size(self) -> tuple[int, int]:
        names = [one_line(suite.name, 40) for suite in self.view.suites] + self._unloaded()
        return min(max(max(map(cells, names), default=0) + 11, 22), 36), len(names) + 2

    def prepare(self, width: int) -> None:
        view = self.view
        waiting: list[Line] = [[marks.WAITING, (f" {name}", "dim")] for name in self._unloaded()]
        self.set_rows([*(self._suite_row(suite, width) for suite in view.suites), *waiting])
        self.cursor = view.suites.index(view.suite) if view.suite else -1

    def _suite_row(self, suite: SuiteState, width: int) -> Line:
        total = len(suite.items)
        size = ""
        if total:
            size = f"{len(suite.arrivals) * 100 // total}%" if suite.running else f"{total:,}"
        name = [marks.suite_mark(suite), (" ", ""), (one_line(suite.name), "dim" if suite.stale else "")]
        return [*fit(name, width - len(size) - 1), (f" {size}", "dim")]

    def select(self, number: int) -> None:
        if suites := self.view.suites:
            self.view.select_suite(suites[min(number, len(suites) - 1)].name)


class SuiteTabs(Canvas):
    """Stands in for the suites panel in a narrow terminal."""

    def __init__(self, view: View) -> None:
        super().__init__("tabs")
        self.view = view
        self._ends: list[tuple[int, str]] = []

    def paint(self, width: int, height: int) -> list[Line]:
        suites = self.view.suites
        tabs = [[(" ", ""), marks.suite_mark(each), (f" {one_line(each.name, 24)} ", "")] for each in suites]
        at = suites.index(self.view.suite) if self.view.suite else 0
        first = 0
        while first < at and sum(map(width_of, tabs[first : at + 2])) > width - 2:
            first += 1
        line: list[Span] = [("‹" if first else " ", "dim")]
        self._ends = []
        for number in range(first, len(tabs)):
            line += inked(tabs[number], "cursor bold") if number == at else tabs[number]
            self._ends.append((width_of(line), suites[number].name))
        return [fit(line, width)]

    def on_click(self, event: events.Click) -> None:
        if name := next((name for end, name in self._ends if event.x < end), None):
            self.view.select_suite(name)
            self.page.sync()


class ScorersPanel(ListPanel):
    def __init__(self, view: View) -> None:
        super().__init__("scorers")
        self.view = view
        self._drawn: object = None

    def select(self, number: int) -> None:
        self.view.select_scorer(number)

    def prepare(self, width: int) -> None:
        view = self.view
        suite, shown = view.suite, view.shown
        self.heading = [("Scorers", "")]
        if suite is None or shown is None:
            self.headers = self.corner = self.caption = ()
            self._drawn = None
            self.set_rows([])
            return
        self.heading = [("Scorers", ""), (f" · {one_line(suite.name)}", "dim")]
        label, ink = wording.suite_outcome(suite)
        self.corner = [STALE] if view.stale else [(label, "focus" if label == "running" else ink)]
        self.placeholder = [(one_line(suite.error or "", 300), "error")]
        past, changes = view.insights.past(shown), view.insights.changes(shown) if shown is suite else {}
        trend = past.trend if past and shown is suite else []
        inputs = shown, len(shown.arrivals), shown.ending, shown.spending, view.noise, view.stale, trend, changes, width
        if inputs != self._drawn:
            self._drawn = inputs
            header, rows = table(self._columns(shown, trend, changes, width), width)
            self.headers = [header] if rows else []
            remarks = (
                _remarks(each, view.noise.estimates.get(key, NO_ESTIMATE)) for key, each in shown.tallies.items()
            )
            self.caption = join(remarks)
            self.set_rows([inked(row, "dim") for row in rows] if view.stale else rows)
        self.cursor = view.scorers.index(view.scorer) if view.scorer else -1

    def _columns(
        self, suite: SuiteState, trend: list[dict[str, float]], changes: dict[str, float], width: int
    ) -> list[Column]:
        tallies = list(suite.tallies.values())
        estimates = [self.view.noise.estimates.get(each.info.id, NO_ESTIMATE) for each in tallies]
        pairs = list(zip(tallies, estimates, strict=True))
        roomy = width >= 125
        partial = not suite.running and any(each.scored != len(suite.items) for each in tallies)
        names = [[wording.scorer_mark(suite, each), (f" {one_line(each.info.id, 48)}", "")] for each in tallies]
        means = [[_mean(each), ("≈" if estimate.too_close else "", "warn")] for each, estimate in pairs]
        covered = [[(f"{each.scored:,}/{wording.applies_to(suite, each.info):,}", "dim")] for each in tallies]
        return [
            Column("  scorer", names, shrink_to=24 if width >= 90 else 16),
            Column("role", [[(wording.role_text(each.info).removeprefix("mean "), "dim")] for each in tallies]),
            Column("mean", means),
            Column("", [_bar(each, 12 if roomy else 8) for each in tallies], drop=5),
            Column("items", covered if partial else [], drop=1, right=True),
            Column("95%", [[(wording.interval_text(each.info, estimate), "dim")] for each, estimate in pairs], drop=6),
            Column("change", [_change(each, changes.get(each.info.id)) for each in tallies], drop=2),
            Column("trend", [_trend(suite, each, trend[-11 if roomy else -6 :]) for each in tallies], drop=3),
            Column("spread", [_spread(each, halved=width < 90) for each in tallies], drop=4),
            Column("judge calls", [_judge_calls(suite, each) for each in tallies]),
        ]


def _mean(tally: Tally) -> Span:
    return wording.mean_text(tally), f"{marks.miss_ink(tally.info)} bold" if tally.held is False else "bold"


def _bar(tally: Tally, width: int) -> Line:
    info, mean = tally.info, tally.mean
    ink = "note" if tally.held is None else "good" if tally.held else marks.miss_ink(info)
    bounds = (info.bounds.min, info.bounds.max) if info.bounds and info.role == "threshold" else ()
    return marks.bar((mean or 0) / info.scale, width, ink, [each / info.scale for each in bounds if each is not None])


def _change(tally: Tally, difference: float | None) -> Line:
    if difference is None:
        return ()
    if abs(difference) <= TOLERANCE:
        return [("=", "faint")]
    glyph, ink = marks.arrow(tally.info, difference)
    return [(glyph + (f"{abs(difference):.2f}" if abs(difference) >= 0.005 else "<0.01"), ink)]


def _trend(suite: SuiteState, tally: Tally, trend: list[dict[str, float]]) -> Line:
    """Past runs in soft inks, then this one."""
    info = tally.info
    past = [means[info.id] for means in trend if info.id in means]
    now = [] if tally.mean is None or suite.running or not past else [tally.mean]
    return [
        (marks.level(mean / info.scale), f"{marks.score_ink(info, mean)}{'-soft' * (n < len(past))}")
        for n, mean in enumerate(past + now)
    ]


def _spread(tally: Tally, *, halved: bool) -> Line:
    counts = tally.histogram
    if halved:
        counts = [low + high for low, high in zip(counts[::2], counts[1::2], strict=True)]
    if not (most := max(counts)):
        return ()
    return [(marks.level(max(count / most, 0.2)), "dim") if count else ("▁", "ghost") for count in counts]


def _remarks(tally: Tally, estimate: Estimate) -> Line:
    """The notes that bear on how far a mean can be trusted."""
    notes = [each for each in wording.scorer_notes(tally, estimate) if not _SHOWN_ELSEWHERE.search(each)]
    if estimate.too_close:
        notes[notes.index("too close to call")] += f" {wording.interval_text(tally.info, estimate)}"
    if not notes:
        return ()
    mark = "≈ " if estimate.too_close else ""
    return [(f"{mark}{one_line(tally.info.id, 24)}: ", "dim"), (", ".join(notes), "dim")]


def _judge_calls(suite: SuiteState, tally: Tally) -> Line:
    count = suite.judge_calls(tally.info.id)
    line = marks.calls(count)
    if tally.used_network:
        return [*line, (" ⚠ network", "warn")]
    return line if tally.info.judge_steps or count.live or count.cached else [*line, (" no judge", "dim")]
