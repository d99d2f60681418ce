"""Starts the dashboard. Textual is imported only once the suites are under way."""

from __future__ import annotations

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evaltui.core.settings import Settings
    from evaltui.results.run_state import RunState
    from evaltui.store.history import History
    from evaltui.tui.app import Dashboard
    from evaltui.watch.watch import Watch

__all__ = ["run_dashboard", "show_run"]

_SWITCH_SECONDS = 0.001  # a key press needs the interpreter many times, and a busy thread keeps it this long at each
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def run_dashboard(watch: Watch, baseline: RunState | None = None) -> None:
    """Serve `watch` and show it until the user quits. However it ends, the watch is stopped and the terminal restored.

    What `watch.serve` raises is raised here. A signal ends in `SystemExit`, with 128 plus its number.
    """
    host = _AppRunner(watch.stop)
    failures: list[BaseException] = []

    def serve() -> None:
        try:
            watch.serve()
        except BaseException as error:
            failures.append(error)
        finally:
            host.close()

    def build(make: type[Dashboard]) -> Dashboard:
        return make(watch.state, watch.settings, watch=watch, history=watch.history, baseline=baseline)

    thread = threading.Thread(target=serve, name="evaltui-watch", daemon=True)
    with host.handling_signals():
        thread.start()
        try:
            host.run(build)
        finally:
            watch.stop()
            thread.join()
    if failures:
        raise failures[0]
    host.raise_for_exit()


def show_run(
    state: RunState, *, title: str, settings: Settings, history: History | None, baseline: RunState | None = None
) -> None:
    """Show a past run or a report in the same panels. No user code runs."""
    host = _AppRunner(lambda: None)
    with host.handling_signals():
        host.run(lambda make: make(state, settings, history=history, baseline=baseline, title=title))
    host.raise_for_exit()


class _AppRunner:
    """Runs the app, and lets another thread or a signal end it, even before it has started."""

    def __init__(self, on_signal: Callable[[], None]) -> None:
        self._on_signal = on_signal
        self._app: Dashboard | None = None
        self._closed = False
        self._signal = 0

    def run(self, build: Callable[[type[Dashboard]], Dashboard]) -> None:
        gc.disable()  # imports make no garbage, and looking for it is a good part of their time
        try:
            from evaltui.tui.app import Dashboard

            self._app = build(Dashboard)
        finally:
            gc.freeze()
            gc.enable()
        interval = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        try:
            if not self._closed:
                self._app.run()
        finally:
            sys.setswitchinterval(interval)

    def close(self) -> None:
        self._closed = True
        if self._app is not None:
            self._app.close()

    def raise_for_exit(self) -> None:
        if self._signal:
            raise SystemExit(128 + self._signal)
        if self._app is not None and self._app.return_code:
            raise SystemExit(self._app.return_code)

    @contextmanager
    def handling_signals(self) -> Iterator[None]:
        before = {number: signal.signal(number, self._handle) for number in _ENDING_SIGNALS}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _handle(self, number: int, frame: object) -> None:
        if number == signal.SIGINT and self._app is not None and self._app.in_editor:
            return  # it was meant for the editor
        self._signal = number
        if number == getattr(signal, "SIGHUP", None):
            _discard_output_to_lost_terminal()
        self._on_signal()
        self.close()


def _discard_output_to_lost_terminal() -> None:
    """Send output to the null device, since a failed write would leave Textual waiting."""
    for descriptor in (1, 2):
        if not os.isatty(descriptor):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
