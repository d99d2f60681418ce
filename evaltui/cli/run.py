"""`evaltui [PATH...]`: the dashboard, one headless run, or watching without the dashboard."""

from __future__ import annotations

import gc
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

from msgspec.structs import replace

from evaltui.cli.arguments import run_parser
from evaltui.cli.config import load_settings
from evaltui.cli.publisher import RunPublisher
from evaltui.core.errors import UsageError
from evaltui.core.settings import Settings
from evaltui.reports.progress import Progress
from evaltui.results.run_state import ExitCode, RunState
from evaltui.results.suite_state import SuiteState
from evaltui.session.launch import Connection
from evaltui.session.listener import Listener
from evaltui.session.requests import check_paths, first_request, suite_files
from evaltui.session.session import Session

if TYPE_CHECKING:
    from evaltui.watch.watch import Watch


def run(arguments: list[str], environment: dict[str, str], first_worker: Connection) -> int:
    gc.freeze()  # the modules live as long as the process, so no collection needs to walk them
    try:
        flags = vars(run_parser().parse_intermixed_args(arguments))
        headless, watch = flags.pop("headless", False), flags.pop("watch", False)
        read_settings = partial(load_settings, {name: value for name, value in flags.items() if value != []})
        settings = read_settings()
        if watch and settings.dry_run:
            raise UsageError("--dry-run calls nothing, so there is nothing to --watch. Choose one.")
        check_paths(settings.paths)
        publisher = RunPublisher(settings)
        if not (headless or settings.dry_run) and sys.stdin.isatty() and sys.stdout.isatty():
            return _dashboard(_new_watch(read_settings, environment, first_worker, publisher), publisher)
        if watch:
            return _watch(_new_watch(read_settings, environment, first_worker, publisher), publisher)
        return _once(settings, environment, first_worker, publisher)
    finally:
        if first_worker.process is not None:
            first_worker.process.kill()


class _ProgressDisplay(Listener):
    def __init__(self, state: RunState) -> None:
        self._state = state
        self._progress = Progress(sys.stderr)
        self._next_update = 0.0

    def changed(self) -> None:
        if self._state.running and (now := monotonic()) >= self._next_update:
            self._next_update = now + 0.05
            with suppress(OSError):
                self._progress.update(self._state)

    def run_ended(self, ran: list[SuiteState]) -> None:
        with suppress(OSError):
            self._progress.close()


class _AfterEachRun(Listener):
    def __init__(self, action: Callable[[list[SuiteState]], None]) -> None:
        self._action = action

    def run_ended(self, ran: list[SuiteState]) -> None:
        self._action(ran)


def _on_signals(stop: Callable[[], None]) -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number is not None and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):  # as under nohup
            signal.signal(number, lambda *_: stop())


def _once(settings: Settings, environment: dict[str, str], first_worker: Connection, publisher: RunPublisher) -> int:
    if settings.dry_run:
        from evaltui.cli.dry_run import dry_run

        no_calls = replace(settings, max_calls=0)  # a placeholder for a key must never be sent
        planned = run_files(settings, environment, first_worker).state
        return dry_run(planned, environment, lambda variables: run_files(no_calls, variables).state)
    session = run_files(settings, environment, first_worker, publisher.baseline)
    return publisher.conclude(session.state) or (ExitCode.USAGE if session.recording_files.problem else ExitCode.OK)


def run_files(
    settings: Settings,
    environment: dict[str, str],
    first_worker: Connection | None = None,
    baseline: RunState | None = None,
) -> Session:
    """Run each suite file once, with progress on standard error, until all have ended or a signal stops them."""
    files = suite_files(settings.paths)
    session = Session(settings, environment, first_worker)
    session.controls.baseline = baseline
    session.scheduler.has_all_requests = True
    session.listeners.append(_ProgressDisplay(session.state))
    _on_signals(lambda: session.post(session.interrupt))
    try:
        session.enqueue(first_request(path, settings) for path in files)
        session.serve(until=lambda: session.idle)
    finally:
        session.close()
    return session


def _new_watch(
    read_settings: Callable[[], Settings],
    environment: dict[str, str],
    first_worker: Connection,
    publisher: RunPublisher,
) -> Watch:
    from evaltui.watch.watch import Watch

    def read_again() -> Settings:
        settings = read_settings()
        check_paths(settings.paths)
        publisher.configure(settings)
        watch.session.controls.baseline = publisher.baseline
        return settings

    watch = Watch(read_settings(), environment, first_worker, read_again)
    watch.session.controls.baseline = publisher.baseline
    return watch


def _watch(watch: Watch, publisher: RunPublisher) -> int:
    def summarise(ran: list[SuiteState]) -> None:
        publisher.conclude(watch.state, only=[suite.name for suite in ran])
        if not watch.state.info.interrupted:
            print("Watching for changes. Ctrl-C stops.\n", file=publisher.stream, flush=True)

    watch.session.listeners += [_ProgressDisplay(watch.state), _AfterEachRun(summarise)]
    _on_signals(watch.stop)
    watch.serve()
    return ExitCode.INTERRUPTED


def _dashboard(watch: Watch, publisher: RunPublisher) -> int:
    def write_reports(ran: list[SuiteState]) -> None:
        for problem in publisher.publish(watch.state) if watch.settings.reports else ():
            watch.state.warn(problem)

    watch.session.listeners.append(_AfterEachRun(write_reports))
    from evaltui.cli.terminal_guard import guarding_terminal

    with guarding_terminal():
        from evaltui.tui.launch import run_dashboard

        run_dashboard(watch, publisher.baseline)
    return ExitCode.OK
