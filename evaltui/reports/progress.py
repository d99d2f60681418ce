"""Shows that a headless run is alive, and what it waits for."""

from collections.abc import Callable
from time import monotonic
from typing import TextIO

from evaltui.core.text import one_line, plural
from evaltui.presentation import formatting
from evaltui.reports.printer import Printer, fit
from evaltui.results.run_state import RunState

_QUIET_SECONDS = 0.3
_FIRST_LINE_SECONDS = 2.0
_LONGEST_GAP_SECONDS = 30.0
_SLOW_MS = 1000
_BAR = 16


class Progress:
    """Redraws in place on a terminal. A pipe gets a plain line ever more rarely, and one when a wait begins."""

    def __init__(self, stream: TextIO, clock: Callable[[], float] = monotonic) -> None:
        self._out = Printer(stream)
        self._clock = clock
        self._started: float | None = None
        self._last_line = 0.0
        self._told_wait = False
        self._drawn: list[str] = []

    def update(self, state: RunState) -> None:
        now = self._clock()
        if self._started is None:
            self._started, self._last_line, self._told_wait = now, 0.0, False
        elapsed = now - self._started
        if self._out.is_terminal:
            if elapsed >= _QUIET_SECONDS:
                self._draw([line for line in (_counts(state, elapsed, bar=True), *_slowest_and_waiting(state)) if line])
            return
        slowest, wait = _slowest_and_waiting(state)
        gap = min(max(self._last_line, _FIRST_LINE_SECONDS), _LONGEST_GAP_SECONDS)
        if elapsed - self._last_line >= gap or (wait and not self._told_wait):
            self._last_line = elapsed
            self._told_wait = self._told_wait or bool(wait)
            self._out.line(formatting.joined([_counts(state, elapsed, bar=False), slowest, wait]))
            self._out.stream.flush()

    def close(self) -> None:
        """Erase the display. The next `update` starts a new run's clock."""
        self._draw([])
        self._started = None

    def _draw(self, lines: list[str]) -> None:
        if lines == self._drawn:
            return
        out = self._out
        if self._drawn:
            out.stream.write(f"\r\x1b[{len(self._drawn)}A\x1b[J")
        for number, line in enumerate(lines):
            # A line that wrapped would not be erased. The margin is for an ellipsis and what `defuse` adds.
            whole = out.shown(line)
            start = fit(whole, max((out.width or 80) - 6, 1))
            out.line((start if start == whole else f"{start}…", "dim" if number else ""))
        self._drawn = lines
        out.stream.flush()


def _counts(state: RunState, elapsed: float, *, bar: bool) -> str:
    total = sum(len(suite.items) for suite in state.suites)
    done = sum(len(suite.arrivals) for suite in state.suites)
    errors = sum(suite.errors for suite in state.suites)
    calls = state.judge_calls()
    if total:
        filled = _BAR * done // total
        head = ("━" * filled + "─" * (_BAR - filled) + " " if bar else "") + f"{done:,}/{total:,} items"
    elif labelled := sum(sum(suite.plan.labelled.values()) for suite in state.suites):
        head = f"scoring {plural(labelled, 'labelled output')}"
    else:
        head = f"loading {formatting.listing(state.pending, 2)}".rstrip()
    return formatting.joined(
        [
            head,
            f"{elapsed:.0f} s",
            "a gate missed" if state.verdict == "failed" else None,
            plural(errors, "error") if errors else None,
            f"judge {formatting.calls_text(calls)}" if calls.live or calls.cached else None,
            f"{plural(len(state.pending), 'file')} to go" if total and state.pending else None,
        ]
    )


def _slowest_and_waiting(state: RunState) -> tuple[str, str]:
    """The slowest step in progress, and why any item waits."""
    active = [(suite, progress) for suite in state.suites for progress in suite.active.values()]
    if not active:
        return "", ""
    suite, slowest = max(active, key=lambda pair: pair[1].elapsed_ms)
    step = ""
    if slowest.elapsed_ms >= _SLOW_MS:
        name = "target" if slowest.scorer_id is None else f"{one_line(slowest.scorer_id, 40)} {slowest.step}"
        step = f"{name} has run {slowest.elapsed_ms / 1000:.0f} s on {formatting.item_name(suite, slowest.item)}"
    waits = [progress.waiting for _, progress in active if progress.waiting]
    return step, f"{plural(len(waits), 'item')} waiting: {one_line(waits[0])}" if waits else ""
