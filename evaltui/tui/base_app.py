"""The part of the app that screens use: the run's state, notifications, and the scheduling of redraws."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress
from typing import TYPE_CHECKING

from textual.app import App
from textual.notifications import SeverityLevel

from evaltui.core.settings import Settings
from evaltui.core.text import one_line
from evaltui.results.run_state import RunState
from evaltui.session.listener import Listener
from evaltui.store.history import History
from evaltui.tui.background import Background, BackgroundCache
from evaltui.tui.insights import Insights
from evaltui.tui.palette import DARK, LIGHT
from evaltui.tui.view import View

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

    from evaltui.watch.watch import Watch

_FRAME_SECONDS = 0.1  # while a run streams
_SETTLE_SECONDS = 0.05  # a rerun that ends sooner is drawn once, with no flicker


class _RedrawListener(Listener):
    def __init__(self, app: BaseDashboard) -> None:
        self._app = app

    def changed(self) -> None:
        self._app.wake(at_once=not self._app.state.running)


class BaseDashboard(App[None]):
    """Holds the run's state and schedules redraws. It is live with a `watch`, and read-only without."""

    def __init__(
        self,
        state: RunState,
        settings: Settings,
        *,
        watch: Watch | None = None,
        history: History | None = None,
        baseline: RunState | None = None,
        title: str = "",
    ) -> None:
        colourless = bool(os.environ.get("NO_COLOR"))
        super().__init__(ansi_color=True if colourless else None)
        self.state, self.settings, self.history, self.baseline = state, settings, history, baseline
        self.watcher = watch
        self.background = Background(self._job_ended)
        self.case_file: str | None = None  # where the last case was appended
        self.scratch: TemporaryDirectory[str] | None = None  # for values opened in the editor
        self.in_editor = False
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        if colourless:
            self.theme = "ansi-dark"
        elif not os.environ.get("TEXTUAL_THEME"):
            self.theme = DARK.name
        self._event_loop: asyncio.AbstractEventLoop | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._drawn_version = -1
        self._pause_asked = False
        self._must_close = False
        self.view = self.view_of(state, title, watch)

    def view_of(self, state: RunState, title: str, watch: Watch | None = None) -> View:
        """Make a view of a run. A past run opens at its first failed or incomplete suite."""
        insights = Insights(BackgroundCache(self.background), self.history)
        view = View(state, insights, watch, title)
        if watch is None and (troubled := [suite for suite in state.suites if suite.reasons()]):
            view.select_suite(min(troubled, key=lambda suite: suite.verdict != "failed").name)
        return view

    def redraw(self) -> None:
        raise NotImplementedError

    def on_load(self) -> None:
        self._event_loop = asyncio.get_running_loop()
        self._drawn_version = self.state.version  # the first frame is yet to be drawn
        if self.watcher is not None:
            self.watcher.session.listeners.append(_RedrawListener(self))

    def on_mount(self) -> None:
        if self.watcher is not None:
            self.set_interval(1, self._look_for_warnings)
        if self._must_close or self.state.running:
            self.sync_soon(_FRAME_SECONDS)

    def on_unmount(self) -> None:
        self._event_loop = None
        if self._timer is not None:
            self._timer.cancel()
        self.background.close()
        if self.scratch is not None:
            self.scratch.cleanup()

    @property
    def settled(self) -> bool:
        """Whether the screen shows all that is known."""
        return self.background.idle and self._timer is None and self._drawn_version == self.state.version

    def wake(self, *, at_once: bool = True) -> None:
        """Ask for a redraw, from any thread."""
        if (loop := self._event_loop) is not None and (at_once or self._timer is None):
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self.sync_soon, 0 if at_once else _SETTLE_SECONDS)

    def close(self) -> None:
        """Quit. Safe from any thread and from a signal handler, also before the app has started."""
        self._must_close = True
        self.wake()

    def sync_soon(self, delay: float) -> None:
        if (loop := self._event_loop) is None:
            return
        if self._timer is not None:
            if self._timer.when() <= loop.time() + delay:
                return
            self._timer.cancel()
        self._timer = loop.call_later(delay, self.call_later, self.sync)

    def sync(self) -> None:
        if self._must_close:
            self.exit()
            return
        self._timer = None
        self._drawn_version = self.state.version
        self.redraw()
        if self.watcher is not None and self.state.running:
            self.sync_soon(_FRAME_SECONDS)

    def _look_for_warnings(self) -> None:
        """Redraw if the state has changed unannounced, as it does when a thread adds a warning."""
        if self._drawn_version != self.state.version:
            self.sync_soon(0)

    def _job_ended(self, error: Exception | None) -> None:
        def fail(error: Exception) -> None:
            raise error

        if error is None:
            self.wake(at_once=not self.state.running)
        else:
            self.call_later(fail, error)

    def say(self, message: str, severity: SeverityLevel = "information") -> None:
        self.clear_notifications()
        self.notify(
            one_line(message, 400), severity=severity, markup=False, timeout=3 if severity == "information" else 8
        )

    def toggle_pause(self) -> None:
        if self.watcher is not None:
            self._pause_asked = not self._pause_asked  # `paused` follows later, on the session's thread
            self.watcher.set_paused(self._pause_asked)
