"""The lines at the top: the verdict, what decides it, and what the run has cost."""

from evaltui.analysis.bill import bill
from evaltui.core.text import one_line, plural
from evaltui.presentation import formatting, marks
from evaltui.presentation.spending import charge_text, replay_text
from evaltui.presentation.styled import GAP, Line, StyledText, join, without_folders
from evaltui.results.records import NO_MODEL_CALLS
from evaltui.results.suite_state import SuiteState
from evaltui.tui.view import View
from evaltui.tui.widgets.canvas import Canvas
from evaltui.tui.widgets.lines import clip, spread, width_of, wrap

_MAX_WARNING_ROWS = 3


class VerdictBar(Canvas):
    def __init__(self, view: View) -> None:
        super().__init__("verdict")
        self.view = view

    def height_at(self, width: int) -> int:
        return 2 + len(self._alerts(width - 2))

    def paint(self, width: int, height: int) -> list[Line]:
        room = width - 2
        verdict, trigger = self._verdict(), self._trigger()
        if width_of(verdict) + width_of(trigger) + 2 <= room:
            lines = [spread(verdict, trigger, room), self._figures(room)]
        else:
            trigger = clip([(without_folders(text), style) for text, style in trigger], room // 2 - 2)
            lines = [clip(verdict, room), spread(self._figures(room - width_of(trigger) - 2), trigger, room)]
        return [[(" ", ""), *line] for line in (*lines, *self._alerts(room))]

    def _verdict(self) -> Line:
        state, watch = self.view.state, self.view.watch
        line: list[StyledText] = [(" PAUSED ", "on-note"), (" ", "")] if watch and watch.paused else []
        label: str
        style: str
        if watch and (state.running or not state.version):
            verdict = state.verdict
            style = {"failed": "on-bad", "scored": "warn bold", "passed": "good bold", None: "focus bold"}[verdict]
            line += [
                (f" {(verdict or 'running').upper()} ", style),
                (" ", ""),
                marks.spinner(),
                (" provisional", "italic"),
            ]
            reasons = [reason.text for reason in state.typed_reasons() if reason.kind != "stale"]
        else:
            label, style, reasons = formatting.run_outcome(state, brief=True)
            line.append((f" {label} ", f"on-{style}"))
        return [*line, GAP, *join([(one_line(reason, 200), "")] for reason in reasons[:8])]

    def _trigger(self) -> Line:
        view = self.view
        if view.watch is None:
            return [(one_line(view.title), "note bold"), (" read-only", "dim")]
        if view.state.trigger:
            return [("↻ ", "note"), (one_line(view.state.trigger), "note")]
        return [] if view.state.running or view.watch.paused else [("watching for saves", "dim")]

    def _figures(self, room: int) -> Line:
        state = self.view.state
        suites = state.suites
        done, total = sum(len(suite.arrivals) for suite in suites), sum(len(suite.items) for suite in suites)
        reused = sum(suite.reused for suite in suites if not suite.carried_over)
        charges = bill(state.spenders)
        tokens = sum(usage.input_tokens + usage.output_tokens for charge in charges.values() for usage in charge.usages)
        scripted = any(info.scripted for suite in suites for info in suite.plan.scorers)
        dollars = {spender: charge_text(charge) for spender, charge in charges.items()}
        took = state.info.duration_ms if not state.running else 0
        queued = len(state.pending)
        gauge = marks.Gauge(done / total if total else 0, "focus" if state.running else "dim")
        progress = marks.bar(gauge, 20 if room > 110 else 10)
        parts: list[tuple[int, Line]] = [  # where room is short, the highest number goes first
            (6, progress),
            (0, [(f"{done:,}/{total:,}", "")]),
            (5, [(f"{plural(queued, 'file')} to go" if queued else "", "dim")]),
            (1, _spent("target", _target_calls(state.spenders), dollars["target"])),
            (1, _spent("judge", marks.calls(state.judge_calls()), dollars["judge"])),
            (3, [("scripted" if scripted else "", "dim")]),
            (2, _spent("simulator", [], dollars["simulator"])),
            (4, [(f"{tokens:,}", ""), (" tokens", "dim")] if tokens else []),
            (2, [(replay_text(state), "note")]),
            (5, [(f"{reused:,}", "note"), (" reused", "dim")] if reused else []),
            (7, [(formatting.duration(took) if took else "", "dim")]),
        ]
        for limit in range(7, -1, -1):
            line = join(part for rank, part in parts[1:] if rank <= limit)
            line = [*progress, (" ", ""), *line] if limit >= parts[0][0] else line
            if width_of(line) <= room:
                break
        return line

    def _alerts(self, room: int) -> list[Line]:
        state = self.view.state
        waits = [progress.waiting for suite in state.suites for progress in suite.active.values() if progress.waiting]
        alerts = [f"{plural(len(waits), 'call')} waiting: {waits[0]}"] if waits else []
        rows = [
            row for alert in (*alerts, *state.warnings) for row in wrap([(f"⚠ {one_line(alert, 400)}", "warn")], room)
        ]
        return [*self._unseen_error(room), *rows][:_MAX_WARNING_ROWS]

    def _unseen_error(self, room: int) -> list[Line]:
        """The error of the first broken suite other than the selected one."""
        for suite in self.view.suites:
            if suite is not self.view.suite and suite.ending is not None and suite.error is not None:
                detail = suite.ending.error_detail
                where = (detail and formatting.place(detail.file, detail.line)) or suite.plan.path
                return [
                    clip([(f"! {without_folders(one_line(where, 300))}: {one_line(suite.error, 300)}", "error")], room)
                ]
        return []


def _spent(spender: str, calls: Line, dollars: str) -> Line:
    """Write one spender's calls and cost, such as "judge 4 live, $0.0055". Empty if it made no calls."""
    if not (calls or dollars):
        return []
    gap = ", " if calls and dollars else ""
    return [(f"{spender} ", "dim"), *calls, (gap, "dim"), (dollars, "bold")]


def _target_calls(suites: list[SuiteState]) -> Line:
    calls = sum((suite.spending.target_calls for suite in suites), NO_MODEL_CALLS)
    return marks.call_counts(calls.live, calls.replayed, "replayed")
