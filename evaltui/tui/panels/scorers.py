"""The table of the selected suite's scorers and metrics."""

from evaltui.core.text import one_line, plural
from evaltui.presentation import formatting, marks
from evaltui.presentation.calibration import agreement_cell
from evaltui.presentation.metrics import hot_spot_text
from evaltui.presentation.styled import Line, StyledText, join, styled
from evaltui.results.records import TOLERANCE
from evaltui.results.report_records import Estimate
from evaltui.results.suite_state import SuiteState
from evaltui.results.tally import Tally
from evaltui.tui.insights import NO_ESTIMATE
from evaltui.tui.panels.metrics import MetricHistory, with_metric_rows
from evaltui.tui.view import View
from evaltui.tui.widgets.lines import TableColumn
from evaltui.tui.widgets.panel import ListPanel


class ScorersPanel(ListPanel):
    def __init__(self, view: View) -> None:
        super().__init__("scorers")
        self.view = view
        self._drawn: object = None

    def select(self, number: int) -> None:
        scorers = len(self.view.scorers)
        self.view.select_scorer(number) if number < scorers else self.view.select_metric(number - scorers)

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
        label, style = formatting.suite_outcome(suite)
        self.corner = (
            [marks.STALE]
            if view.stale
            else [(label, "focus" if suite.running and suite.verdict != "failed" else style)]
        )
        self.placeholder = [(one_line(suite.error or "", 300), "error")]
        past, changes = view.insights.past(shown), view.insights.changes(shown) if shown is suite else {}
        trend = past.trend if past and shown is suite else []
        if (filtered := view.filtered) is not None:
            self.heading = [
                *self.heading,
                (f" · /{one_line(view.query.text, 30)}, {plural(filtered.items, 'item')}", "focus"),
            ]
            trend, changes = [], {}  # they are of the whole suite
        inputs = shown, len(shown.arrivals), shown.ending, shown.spending, view.noise, view.stale, trend, changes, width
        if (inputs, filtered, self.heading) != self._drawn:
            self._drawn = inputs, filtered, self.heading
            history = MetricHistory(trend[-11 if width >= 125 else -6 :], changes)
            columns = self._columns(shown, trend, changes, width)
            metrics = (filtered or shown).metrics
            self.set_table(with_metric_rows(columns, shown, metrics, history, 12 if width >= 125 else 8), width)
            remarks = (
                _remarks(tally, view.noise.estimates.get(key, NO_ESTIMATE)) for key, tally in shown.tallies.items()
            )
            spots = ([(f"hot spot: {hot_spot_text(spot)}", "warn")] for spot in view.noise.hot_spots[:1])
            self.caption = () if filtered else join([*spots, *remarks])
            if view.stale:
                self.set_rows([styled(row, "dim") for row in self.rows])
        self.cursor = view.scorers.index(view.scorer) if view.scorer else -1
        if view.metric is not None:
            self.cursor = len(view.scorers) + view.metrics.index(view.metric)

    def _columns(
        self, suite: SuiteState, trend: list[dict[str, float]], changes: dict[str, float], width: int
    ) -> list[TableColumn]:
        filtered = self.view.filtered
        tallies = list((filtered or suite).tallies.values())
        known = {} if filtered else self.view.noise.estimates
        estimates = [known.get(tally.info.id, NO_ESTIMATE) for tally in tallies]
        pairs = list(zip(tallies, estimates, strict=True))
        roomy = width >= 125
        partial = not (suite.running or filtered) and any(tally.scored != len(suite.items) for tally in tallies)
        names = [
            [formatting.scorer_mark(suite, tally), (f" {one_line(key, 48)}", "")]
            for key, tally in suite.tallies.items()
        ]
        means = [[_mean(tally), ("≈" if estimate.too_close else "", "warn")] for tally, estimate in pairs]
        covered = [[(f"{tally.scored:,}/{formatting.applies_to(suite, tally.info):,}", "dim")] for tally in tallies]
        return [
            TableColumn("  scorer", names, shrink_to=24 if width >= 90 else 16),
            TableColumn("role", [[(formatting.role_text(tally.info, brief=True), "dim")] for tally in tallies]),
            TableColumn("mean", means),
            TableColumn("", [marks.bar(marks.score_gauge(tally), 12 if roomy else 8) for tally in tallies], drop=5),
            TableColumn("items", covered if partial else [], drop=1, right=True),
            TableColumn(
                "95%", [[(formatting.interval_text(tally.info, estimate), "dim")] for tally, estimate in pairs], drop=6
            ),
            TableColumn("change", [_change(tally, changes.get(tally.info.id)) for tally in tallies], drop=2),
            TableColumn("trend", [_trend(suite, tally, trend[-11 if roomy else -6 :]) for tally in tallies], drop=3),
            TableColumn("spread", [_spread(tally, halved=width < 90) for tally in tallies], drop=7),
            TableColumn("people", [[agreement_cell(suite, tally.info)] for tally in tallies], drop=1),
            TableColumn("judge calls", [_judge_calls(suite, tally) for tally in tallies]),
        ]


def _mean(tally: Tally) -> StyledText:
    return formatting.mean_text(tally), f"{marks.miss_style(tally.info)} bold" if tally.held is False else "bold"


def _change(tally: Tally, difference: float | None) -> Line:
    if difference is None:
        return ()
    if abs(difference) <= TOLERANCE:
        return [("=", "faint")]
    glyph, style = marks.arrow(tally.info, difference)
    return [(glyph + (f"{abs(difference):.2f}" if abs(difference) >= 0.005 else "<0.01"), style)]


def _trend(suite: SuiteState, tally: Tally, trend: list[dict[str, float]]) -> Line:
    """A chart of the scorer's means: past runs in soft colours, then this one."""
    info = tally.info
    past = [means[info.id] for means in trend if info.id in means]
    now = [] if tally.mean is None or suite.running or not past else [tally.mean]
    return [
        (marks.level(mean / info.scale), f"{marks.score_style(info, mean)}{'-soft' * (n < len(past))}")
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
    notes = formatting.scorer_notes(tally, estimate, brief=True)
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
