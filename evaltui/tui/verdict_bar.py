"""The lines at the top: the verdict, what decides it, and what the run has cost."""

from evaltui.base.text import one_line, plural
from evaltui.reports import wording
from evaltui.results.records import total_usage
from evaltui.results.suite_state import STALE
from evaltui.tui import marks
from evaltui.tui.canvas import Canvas
from evaltui.tui.lines import GAP, Line, Span, clip, join, spread, width_of, without_folders, wrap
from evaltui.tui.view import View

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
            trigger = clip([(without_folders(text), ink) for text, ink in trigger], room // 2 - 2)
            lines = [clip(verdict, room), spread(self._figures(room - width_of(trigger) - 2), trigger, room)]
        return [[(" ", ""), *line] for line in (*lines, *self._alerts(room))]

    def _verdict(self) -> Line:
        state, watch = self.view.state, self.view.watch
        line: list[Span] = [(" PAUSED ", "on-note"), (" ", "")] if watch and watch.paused else []
        label: str
        ink: str
        if watch and (state.running or not state.version):
            verdict = state.verdict
            ink = {"failed": "on-bad", "scored": "warn bold", "passed": "good bold", None: "focus bold"}[verdict]
            line += [
                (f" {(verdict or 'running').upper()} ", ink),
                (" ", ""),
                marks.spinner(),
                (" provisional", "italic"),
            ]
            reasons = [each for each in state.reasons() if not each.endswith(STALE)]
        else:
            label, ink, reasons = wording.run_outcome(state)
            reasons = [each for each in reasons if not each.startswith("warning:")]
            if stale := [suite.name for suite in state.suites if suite.stale]:
                label, ink, reasons = "STALE", "warn", [f"files have changed since {wording.listing(stale, 3)} ran"]
            line.append((f" {label} ", f"on-{ink}"))
        return [*line, GAP, *join([(one_line(each, 200), "")] for each in reasons[:8])]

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
        done, total = sum(len(each.arrivals) for each in suites), sum(len(each.items) for each in suites)
        reused = sum(each.reused for each in suites)
        usages = total_usage([one for each in suites for one in each.spending.judge_usage + each.spending.target_usage])
        paid = tuple(each for each in usages if not each.scripted)
        tokens = sum(each.input_tokens + each.output_tokens for each in paid)
        scripted = len(paid) < len(usages) or any(info.scripted for each in suites for info in each.plan.scorers)
        took = state.info.duration_ms if not state.running else 0
        queued = len(state.pending)
        progress = marks.bar(
            done / total if total else 0, 20 if room > 110 else 10, "focus" if state.running else "dim"
        )
        parts: list[tuple[int, Line]] = [  # where room is short, the highest number goes first
            (6, progress),
            (0, [(f"{done:,}/{total:,}", "")]),
            (5, [(f"{plural(queued, 'file')} to go" if queued else "", "dim")]),
            (1, [("judge ", "dim"), *marks.calls(state.judge_calls())]),
            (3, [("scripted" if scripted else "", "dim")]),
            (4, [(f"{tokens:,}", ""), (" tokens", "dim")] if paid else []),
            (2, [(self.view.insights.cost_text(paid), "")] if paid else []),
            (5, [(f"{reused:,}", "note"), (" reused", "dim")] if reused else []),
            (7, [(wording.duration(took) if took else "", "dim")]),
        ]
        for limit in range(7, -1, -1):
            line = join(part for rank, part in parts[1:] if rank <= limit)
            line = [*progress, (" ", ""), *line] if limit >= parts[0][0] else line
            if width_of(line) <= room:
                break
        return line

    def _alerts(self, room: int) -> list[Line]:
        state = self.view.state
        waits = [each.waiting for suite in state.suites for each in suite.active.values() if each.waiting]
        alerts = [f"{plural(len(waits), 'call')} waiting: {waits[0]}"] if waits else []
        rows = [
            row for alert in (*alerts, *state.warnings) for row in wrap([(f"⚠ {one_line(alert, 400)}", "warn")], room)
        ]
        return [*self._unseen_error(room), *rows][:_MAX_WARNING_ROWS]

    def _unseen_error(self, room: int) -> list[Line]:
        """A save can break a suite other than the selected one."""
        for suite in self.view.suites:
            if suite is not self.view.suite and suite.ending is not None and suite.error is not None:
                detail = suite.ending.error_detail
                where = (detail and wording.place(detail.file, detail.line)) or suite.plan.path
                return [
                    clip([(f"! {without_folders(one_line(where, 300))}: {one_line(suite.error, 300)}", "error")], room)
                ]
        return []
