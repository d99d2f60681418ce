"""The Textual app: its first screen, its general keys and its command palette."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, ClassVar

from textual import events
from textual.app import SystemCommand
from textual.binding import BindingType
from textual.screen import Screen

from evaltui.tui import keys
from evaltui.tui.base_app import BaseDashboard
from evaltui.tui.palette import DARK, LIGHT
from evaltui.tui.screens.base import PanelScreen
from evaltui.tui.screens.main import MainScreen
from evaltui.tui.widgets.panel import Panel

_TWICE_SECONDS = 2  # a second Ctrl+C within this quits


class Dashboard(BaseDashboard):
    TITLE = "evaltui"
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(keys.GENERAL)

    _interrupted_at = -float("inf")

    def get_default_screen(self) -> Screen[Any]:
        return MainScreen(self.view)

    def redraw(self) -> None:
        if screens := [screen for screen in self.screen_stack if hasattr(screen, "sync")]:
            screens[-1].sync()

    async def on_event(self, event: events.Event) -> None:
        """Fix the selected suite at the first input, and let a text field handle its queue before the next key."""
        if isinstance(event, events.Key | events.MouseDown):
            self.view.keep_suite()
        field = self.focused if isinstance(event, events.Key) and not event.is_forwarded else None
        if field is not None and not isinstance(field, Panel):
            caught_up = asyncio.Event()
            if field.call_later(caught_up.set):
                with suppress(TimeoutError):  # it was removed meanwhile
                    await asyncio.wait_for(caught_up.wait(), 1)
        await super().on_event(event)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        offered = screen.COMMANDS_OFFERED if isinstance(screen, PanelScreen) else ()
        own = [key for key in keys.GENERAL if key.action not in ("command_palette", "interrupt")]
        for owner, key in [*((screen, key) for key in offered), *((self, key) for key in own)]:
            if owner.check_action(key.action, ()):
                yield SystemCommand(
                    key.description, f"key: {key.shown[0]}", partial(self.run_action, key.action, owner)
                )
        yield SystemCommand("Choose a theme", "", self.action_change_theme)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "help" or isinstance(self.screen, PanelScreen)

    async def action_help(self) -> None:
        from evaltui.tui.screens.help import HelpScreen

        if isinstance(self.screen, HelpScreen):
            self.pop_screen()
        else:
            await self.push_screen(HelpScreen())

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
