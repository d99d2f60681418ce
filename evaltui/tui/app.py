"""The Textual app: it owns the themes and the screens, and draws when the state has changed."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, ClassVar

from textual import events
from textual.app import App, SystemCommand
from textual.binding import BindingType
from textual.notifications import SeverityLevel
from textual.screen import Screen

from evaltui.base.settings import Settings
from evaltui.base.text import one_line
from evaltui.results.run_state import RunState
from evaltui.session.session import Listener
from evaltui.store.history import History
from evaltui.tui import keys
from evaltui.tui.background import Answers, Background
from evaltui.tui.board import Board
from evaltui.tui.canvas import Panel
from evaltui.tui.inks import DARK, LIGHT, Inks
from evaltui.tui.insights import Insights
from evaltui.tui.page import Page
from evaltui.tui.view import View

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

    from evaltui.watch.watch import Watch

_FRAME_SECONDS = 0.1  # while a run streams
_SETTLE_SECONDS = 0.05  # a rerun that ends sooner is drawn once, with no flicker
_TWICE_SECONDS = 2  # a second Ctrl+C within this quits


class _Waker(Listener):
    def __init__(self, app: Dashboard) -> None:
        self._app = app

    def changed(self) -> None:
        self._app.wake(at_once=not self._app.state.running)


class Dashboard(App[None]):
    """Live with a `watch`, and read-only without."""

    TITLE = "evaltui"
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(keys.GENERAL)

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
        self.background = Background(self._worked)
        self.case_file: str | None = None  # where the last case was appended
        self.scratch: TemporaryDirectory[str] | None = None  # for values opened in the editor
        self.in_editor = False
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        if colourless:
            self.theme = "ansi-dark"
        elif not os.environ.get("TEXTUAL_THEME"):
            self.theme = DARK.name
        self._inks = self.theme, Inks(self.current_theme)
        self._event_loop: asyncio.AbstractEventLoop | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._drawn_version = -1
        self._interrupted_at = -float("inf")
        self._pause_asked = False
        self._must_close = False
        self.board = self.board_for(state, title, watch)

    def board_for(self, state: RunState, title: str, watch: Watch | None = None) -> Board:
        insights = Insights(Answers(self.background), self.history, self.settings.prices)
        view = View(state, insights, watch, title)
        if watch is None and (troubled := [suite for suite in state.suites if suite.reasons()]):
            view.select_suite(min(troubled, key=lambda suite: suite.verdict != "failed").name)
        return Board(view)

    def get_default_screen(self) -> Screen[Any]:
        return self.board

    @property
    def inks(self) -> Inks:
        if self._inks[0] != self.theme:
            self._inks = self.theme, Inks(self.current_theme)
        return self._inks[1]

    def on_load(self) -> None:
        self._event_loop = asyncio.get_running_loop()
        self._drawn_version = self.state.version  # the first frame is yet to be drawn
        if self.watcher is not None:
            self.watcher.session.listeners.append(_Waker(self))

    def on_mount(self) -> None:
        if self.watcher is not None:
            self.set_interval(1, self._look_for_warnings)
        if self._must_close or self.state.running:
            self.sync_soon(_FRAME_SECONDS)

    async def on_event(self, event: events.Event) -> None:
        """A text field takes its characters through its own queue. The next key must not overtake them."""
        field = self.focused if isinstance(event, events.Key) and not event.is_forwarded else None
        if field is not None and not isinstance(field, Panel):
            caught_up = asyncio.Event()
            if field.call_later(caught_up.set):
                with suppress(TimeoutError):  # it was removed meanwhile
                    await asyncio.wait_for(caught_up.wait(), 1)
        await super().on_event(event)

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
        """Safe from any thread."""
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
        if page := next((each for each in reversed(self.screen_stack) if isinstance(each, Page)), None):
            page.sync()
        if self.watcher is not None and self.state.running:
            self.sync_soon(_FRAME_SECONDS)

    def _look_for_warnings(self) -> None:
        """They come from any thread, and no listener hears of them."""
        if self._drawn_version != self.state.version:
            self.sync_soon(0)

    def _worked(self, error: Exception | None) -> None:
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

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        offered = screen.COMMANDS_OFFERED if isinstance(screen, Page) else ()
        own = [key for key in keys.GENERAL if key.action not in ("command_palette", "interrupt")]
        for owner, key in [*((screen, each) for each in offered), *((self, each) for each in own)]:
            if owner.check_action(key.action, ()):
                yield SystemCommand(
                    key.description, f"key: {key.shown[0]}", partial(self.run_action, key.action, owner)
                )
        yield SystemCommand("Choose a theme", "", self.action_change_theme)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "help" or isinstance(self.screen, Page)

    async def action_help(self) -> None:
        from evaltui.tui.help_page import HelpPage

        if isinstance(self.screen, HelpPage):
            self.pop_screen()
        else:
            await self.push_screen(HelpPage())

    def action_toggle_light(self) -> None:
        if not self.no_color:
            self.theme = LIGHT.name if self.current_theme.dark else DARK.name

    def action_interrupt(self) -> None:
        now = monotonic()
        if now - self._interrupted_at < _TWICE_SECONDS or self.watcher is None:
            self.exit()
            return
        self._interrupted_at = now
        self.say(("Cancelled. " if self.state.running else "") + "Press Ctrl+C again to quit.")
        self.watcher.cancel()
