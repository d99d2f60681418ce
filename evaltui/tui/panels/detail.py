"""The panel that follows the cursor: an item's trace, or all there is to say of a scorer, a metric or a suite."""

from typing import Literal

from evaltui.core.text import one_line, plural
from evaltui.presentation import findings, formatting, marks
from evaltui.presentation.calibration import agreement_notes
from evaltui.presentation.trace import error_nodes, item_nodes
from evaltui.presentation.tree import Field, Nodes, Section, place_of
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.report_records import HotSpot
from evaltui.results.suite_state import SuiteState
from evaltui.tui.insights import NO_ESTIMATE
from evaltui.tui.panels.metrics import hot_spot_nodes, metric_nodes, slice_nodes
from evaltui.tui.view import View
from evaltui.tui.widgets.outline_panel import OutlinePanel

Subject = Literal["suite", "scorer", "item"]

_FIRST_SUITE = """\
from evaltui import Suite, checks

suite = Suite(
    data=[{"input": "Say hello"}],
    target=lambda question: "hello",
    gates=[checks.includes("hello")],
)"""
_BAR = 20


class DetailPanel(OutlinePanel):
    def __init__(self, view: View) -> None:
        super().__init__("trace")
        self.view = view
        self.subject: Subject = "item"

    def prepare(self, width: int) -> None:
        view = self.view
        suite, shown, scorer = view.suite, view.shown, view.scorer
        self.corner = ()
        if suite is None or shown is None:
            loading = view.watch is not None and (view.state.running or not view.state.version)
            self.heading = [("Loading" if loading else "No suites", "")]
            self.set_source((loading,), tuple if loading else self._welcome)
        elif self.subject == "scorer" and view.metric is not None:
            self._show_metric(shown, view.metric.id)
        elif self.subject == "scorer" and scorer is not None:
            self.heading = [("Scorer", ""), (f" · {one_line(scorer.id)}", "dim")]
            source = shown, scorer, len(shown.arrivals), shown.spending, view.noise, view.insights.past(shown)
            self.set_source(source, lambda: self._scorer_nodes(shown, scorer))
        elif self.subject == "suite" or view.index is None:
            self.heading = [("Suite", ""), (f" · {one_line(suite.name)}", "dim")]
            self.set_source((suite, view.state.version, view.noise), lambda: _suite_nodes(suite, view.noise.hot_spots))
        else:
            self._show_item(suite, shown, view.index)
        super().prepare(width)

    def _show_metric(self, suite: SuiteState, metric_id: str) -> None:
        filtered, past = self.view.filtered, self.view.insights.past(suite)
        tally = (filtered or suite).metrics[metric_id]
        scope = f" · /{one_line(self.view.query.text, 30)}" if filtered else ""
        self.heading = [("Metric", ""), (f" · {one_line(metric_id)}", "dim"), (scope, "focus")]
        self.set_source(
            (tally, filtered.items if filtered else len(suite.arrivals), suite.ending, past),
            lambda: metric_nodes(suite, tally, past.trend if past and not filtered else [], whole=not filtered),
        )

    def _show_item(self, suite: SuiteState, shown: SuiteState, index: int) -> None:
        view = self.view
        item, progress = view.item_at(index)
        before = view.before.counterpart(item) if view.before and item else None
        case_id = shown.case_id(index)
        self.heading = [
            ("Trace", ""),
            (f" · {formatting.trial_name(shown, case_id, index % shown.plan.repeat)}", "dim"),
        ]
        unstable = case_id in view.noise.unstable
        if view.stale:
            self.corner = [marks.STALE]
        elif item is not None and progress is None:
            status = shown.status_of(item)
            self.corner = [(f"{marks.STATUS[status][0]} {status}", marks.STATUS[status][1])]

        def nodes() -> Nodes:
            if suite.ending is not None and suite.error is not None:
                yield from error_nodes(suite.error, suite.ending.error_detail)
            if suite is not shown:
                yield Field("", "\nBelow is the last run that loaded. It is stale.\n ", "warn")
            if unstable:
                yield Field("", "± unstable: this case's trials disagree", "warn")
            if item is None:
                yield Field("", "Waiting for its turn." if shown.running else "The run ended before this item.", "dim")
            else:
                yield from item_nodes(shown, item, progress, before)

        # By identity: comparing two large items would take as long as drawing one.
        self.set_source((suite, shown, suite.ending, index, id(item), id(before), progress, unstable), nodes)

    def _welcome(self) -> Nodes:
        view = self.view
        if view.watch is None:
            yield Field("", "This run has no suites.")
        elif text := view.watch.settings.filter:
            yield Field("", f'No suite or item matches -k "{text}".')
        else:
            paths = ", ".join(view.watch.settings.paths)
            yield Field("", f'\nThere is no file named *_suite.py in "{paths}".\n ', "bold")
            yield Field("", "Run `evaltui init` for a small suite, or save this as hello_suite.py:\n ")
            yield Field("", _FIRST_SUITE, "note")
            yield Field("", "\nThe dashboard is watching, and runs it as soon as it is saved.")

    def _scorer_nodes(self, suite: SuiteState, info: ScorerInfo) -> Nodes:
        tally = suite.tallies[info.id]
        estimate = self.view.noise.estimates.get(info.id, NO_ESTIMATE)
        interval = formatting.interval_text(info, estimate)
        past = self.view.insights.past(suite)
        means = [run[info.id] for run in past.trend if info.id in run] if past else []
        mean = f"{formatting.mean_text(tally)} over {formatting.coverage_text(suite, tally)}"
        yield Field("", info.description or None)
        yield Field("role ", formatting.role_text(info))
        yield Field("mean ", formatting.joined([mean, interval and f"95% interval {interval}"]))
        yield Field("notes", formatting.joined(formatting.scorer_notes(tally, estimate)) or None, "warn")
        yield Field("judge", formatting.joined([formatting.judge_text(suite, info), *info.models]))
        yield Field("people", formatting.joined(agreement_notes(suite, info)) or None)
        yield Field("steps", " → ".join(f"{name} ({kind})" for name, kind in info.steps.items()))
        yield Field("past ", " ".join(f"{mean:.2f}" for mean in means[-10:]) or None)
        yield Field("unstable", formatting.listing(estimate.unstable_items, 20) or None)
        yield Field("at   ", formatting.place(info.file, info.line) or None, place=place_of(info))
        yield from slice_nodes(suite, info.id)
        yield from _spread_nodes(list(tally.histogram), info.scale)


def _spread_nodes(counts: list[int], scale: float) -> Nodes:
    if not (most := max(counts)):
        return
    step = scale / len(counts)
    bars = []
    for number, count in enumerate(counts):
        label = f"{number * step:.3g}–{(number + 1) * step:.3g}".ljust(8)
        head = [(label, "dim"), *marks.bar(marks.Gauge(count / most, "note"), _BAR), (f" {count:,}", "")]
        bars.append(Section(str(number), head))
    yield Section("spread", [("spread", "dim")], counts, children=lambda: reversed(bars))


def _suite_nodes(suite: SuiteState, hot_spots: tuple[HotSpot, ...]) -> Nodes:
    plan, ending, spending = suite.plan, suite.ending, suite.spending
    label, style = formatting.suite_outcome(suite)
    yield Field("verdict", label, style)
    yield from (Field("", reason, style) for reason in suite.reasons())
    yield from hot_spot_nodes(hot_spots)
    if ending is not None:
        yield from (Field("", hint, "warn") for hint in findings.hints(suite))
        yield from error_nodes(ending.error, ending.error_detail)
    yield Field("file   ", formatting.place(plan.path, plan.line), place=(plan.path, plan.line))
    if suite.started:
        took = formatting.duration(ending.duration_ms) if ending and ending.duration_ms else None
        reused = f"{plural(suite.reused, 'output')} reused" if suite.reused else None
        tokens = [
            formatting.tokens_text(usage) if usage else None for usage in (spending.target_usage, spending.judge_usage)
        ]
        yield Field("size   ", formatting.joined([formatting.size_text(suite), took]))
        yield Field("target ", formatting.joined([plan.target or "recorded outputs", reused, tokens[0]]))
        yield Field("judge  ", formatting.joined([formatting.calls_text(suite.judge_calls()), tokens[1]]))
    yield Field("reran  ", suite.trigger)
    yield Field("reuse  ", suite.target_note)
    yield from slice_nodes(suite)
    yield Field("printed", (ending.logs or None) if ending else None)
