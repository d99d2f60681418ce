"""Loads a suite file and runs one of its suites, in a process that has run no other and ends with it."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from contextvars import Context
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NoReturn

from msgspec.structs import replace

from evaltui.analysis.pricing import use_prices
from evaltui.context.threads import threads_followed
from evaltui.core import secrets
from evaltui.core.errors import SuiteError
from evaltui.core.locations import Location, display_path, is_installed
from evaltui.llm.seen_calls import SeenCalls
from evaltui.observe import hooks
from evaltui.observe.observer import Observer
from evaltui.observe.project import Project
from evaltui.observe.project_files import is_log
from evaltui.observe.signatures import Dependency
from evaltui.replay import hooks as http_hooks
from evaltui.results.events import Progressed
from evaltui.results.failures import describe
from evaltui.results.records import ErrorKind, SuiteEnd
from evaltui.runner.item import MAX_LOG_CHARACTERS
from evaltui.runner.runner import Runner, with_labelled_outputs
from evaltui.suites.loading import load_suites
from evaltui.suites.planning import RunnableSuite, prepare
from evaltui.suites.source_folders import add_source_folders
from evaltui.suites.suite import Suite
from evaltui.worker import forks
from evaltui.worker.capture import Capture
from evaltui.worker.channel import Channel
from evaltui.worker.import_gc import sparing_libraries
from evaltui.worker.model_calls import ModelCallSetup
from evaltui.worker.observations import Observations
from evaltui.worker.permits import Permits
from evaltui.worker.preloader import Preloader
from evaltui.worker.protocol import (
    AnyCommand,
    ControlItems,
    FileLoaded,
    Job,
    LogOpened,
    Permit,
    RestartCause,
    RestartNeeded,
    SecretFound,
    SetSlots,
    SlotsWanted,
    Stop,
    SuiteEnded,
    SuiteStarted,
)
from evaltui.worker.reuse import Reuse

if TYPE_CHECKING:
    from evaltui.runner.labelled import LabelledOutputs
    from evaltui.worker.control import ControlClient

_OWN_FAULTS = (SuiteError, SyntaxError, ImportError, NameError, SystemExit)  # no other suite can have caused these


class SuiteProcess:
    def __init__(self, job: Job, channel: Channel, preloader: Preloader, capture: Capture) -> None:
        self._job, self._channel, self._preloader, self._capture = job, channel, preloader, capture
        self._send = channel.send
        self._observer = Observer(dict(os.environ))
        self._observations = Observations(job, self._observer, channel.send)
        use_prices(job.settings.prices)
        self._permits = Permits(job.settings, channel.send, lambda: channel.listen(self._obey))
        self._model_calls = ModelCallSetup(job, self._permits, channel.send, self._observer.pause)
        self._load_has_effects = False
        self._suites: dict[str, Suite] = {}  # by their names with keys masked, as the parent knows them
        self._project: Project | None = None
        self._reuse: Reuse | None = None
        self._runner: Runner | None = None
        self._control: ControlClient | None = None
        self._commands_lock = threading.RLock()
        self._early_commands: list[AnyCommand] = []  # that came before there was a runner
        self._random_state: Any = None
        self._slots_number = 0
        self._sent_slots: SlotsWanted | None = None

    def load(self) -> bool:
        """Load the file, or end the process with the error. Returns whether forks can share this load."""
        observer = self._observer
        if not forks.can_fork():
            self._channel.listen(self._obey)
        open_before = forks.open_files()
        add_source_folders(self._job.request.path)  # before the hooks, so that the suite does not depend on its reads
        for folder in sys.path:
            if is_installed(folder + os.sep):
                observer.read_for_target(Dependency("packages", folder))
        observer.on_import = self._observations.send  # in case that module hangs, or ends the process
        observer.before_write, observer.before_logging = self._before_write, self._before_logging
        secrets.on_new_secret.append(self._report_secret)
        self._seeing = http_hooks.use(SeenCalls(self._model_calls.limiter))  # for the rest of this process's life
        self._seeing.__enter__()
        hooks.install(observer)
        self._following = threads_followed()  # for the rest of this process's life
        self._following.__enter__()
        try:
            self._load_suites()
        except BaseException as error:  # sys.exit() at import is a suite that did not load
            self._restart_if_needed()
            if self._job.in_parallel and not isinstance(error, _OWN_FAULTS):  # another may hold a port or a lock
                self._restart("parallel")
            self._end(self._failure(error, "suite"))
        self._restart_if_needed()
        # Forks would share a connection or a temporary folder, and each suite may rely on a file that loading writes.
        self._load_has_effects = bool(
            observer.written or observer.started_subprocess or forks.open_files() != open_before
        )
        shared = (
            len(self._suites) > 1 and forks.can_fork() and not (self._load_has_effects or self._model_calls.has_spent)
        )
        if shared and "random" in sys.modules:
            self._random_state = sys.modules["random"].getstate()  # a fork reseeds it
        self._observations.send()
        self._observations.send_writers()
        lines = {name: suite.where and suite.where.line for name, suite in self._suites.items()}
        self._send(FileLoaded(lines, shared, tuple(suite.variant for suite in self._suites.values() if suite.variant)))
        return shared

    def unobserved(self) -> AbstractContextManager[None]:
        """Keep evaltui's own work, such as a fork of this load, from counting as the suite's."""
        return self._observer.pause()

    def run(self, job: Job) -> NoReturn:
        """Run one suite of the loaded file, and end the process."""
        if job is not self._job:  # the parent knows nothing yet of what this job depends on
            self._job = job
            self._observations.begin(job)
            self._restart_if_edited()
            if self._random_state is not None:
                sys.modules["random"].setstate(self._random_state)
        self._channel.listen(self._obey)
        self._permits.shares_judges = job.in_parallel and (job.others_pending or len(self._suites) > 1)
        name = job.request.suite or next(iter(self._suites))
        if job.request.list_only or name not in self._suites:
            self._end(SuiteEnd())
        try:
            runnable = prepare(self._suites[name], name, display_path(job.request.path), job.settings)
            with self._observer.pause():  # the watch follows label files by itself, and reruns less for them
                runnable, labelled = with_labelled_outputs(runnable, job.settings)
        except BaseException as error:
            self._end(self._failure(error, "suite"))
        try:
            self._run_suite(runnable, labelled)
        except Exception as error:
            self._end(self._failure(error, "crash"))

    def _load_suites(self) -> None:
        try:
            with self._model_calls.loading(), sparing_libraries():
                suites = load_suites(self._job.request.path)
        finally:
            self._observer.loading = self._permits.is_loading = False
            with self._observer.pause():
                secrets.register_environment()
        self._project = self._observations.outline_project()
        self._suites = {secrets.redact(name): suite for name, suite in suites.items()}
        if len(self._suites) < len(suites):
            raise SuiteError("two suites have one name once keys are masked. Give each its own name=.")

    def _restart_if_needed(self) -> None:
        """Ask for another process if this load cannot be trusted. Nothing has been paid for yet."""
        with self._observer.pause():
            if self._preloader.changed_the_result(self._observer, self._project):
                self._restart("preloads")
        self._restart_if_edited()

    def _restart_if_edited(self) -> None:
        if self._job.watching and self._observer.changed_since_read("file"):  # it may have seen half of a save
            self._restart("edit")

    def _restart(self, cause: RestartCause, rescore_obstacle: str | None = None) -> NoReturn:
        self._observations.send_writers()
        self._send(RestartNeeded(cause, rescore_obstacle))
        self._exit()

    def _run_suite(self, runnable: RunnableSuite, labelled: LabelledOutputs | None) -> NoReturn:
        job, request, settings = self._job, self._job.request, self._job.settings
        if settings.dry_run or not (runnable.cases or labelled):
            self._send(SuiteStarted(runnable.plan))
            self._end(SuiteEnd())
        variant = runnable.plan.variant
        if settings.baseline if variant is None else not variant.is_control:
            from evaltui.worker.control import ControlClient

            self._control = ControlClient(runnable.plan, self._send)
            runnable = replace(runnable, control=self._control.fetch)
        # Asked for now, so that the answer comes while the reuse of outputs is worked out.
        items = len(runnable.cases) * runnable.plan.repeat + len(labelled or ())
        self._sent_slots = SlotsWanted(min(items, runnable.concurrency), alone=runnable.concurrency == 1)
        self._send(self._sent_slots)
        with self._observer.pause():
            self._observations.add_declared(runnable.suite)
            if runnable.cases and runnable.target is not None and self._project is not None:
                start_over = partial(self._restart, "unproven")
                self._reuse = Reuse(job, runnable, self._project, self._observer, self._observations, start_over)
        self._observations.send()
        self._send(SuiteStarted(runnable.plan, self._reuse.note if self._reuse else None))
        self._model_calls.begin_suite(job, runnable, self._reuse.outside_changed_at if self._reuse else 0.0)
        # This thread takes items too: with concurrency=1, objects made at import stay on their own thread.
        work: SimpleQueue[Callable[[], None]] = SimpleQueue()
        runner = Runner(
            runnable,
            self._model_calls.limiter,
            self._send_progress,
            outputs=None if settings.replay else self._reuse,
            labelled=labelled,
            fresh_judge=request.fresh_judge and (set(request.fresh_items) or True),
            start_first_thread=work.put,
        )
        threading.Thread(target=Context().run, args=(self._supervise, runner), name="evaltui-supervisor").start()
        with self._commands_lock:
            self._runner = runner
            for command in self._early_commands:
                self._obey(command)
        while True:  # until the supervisor ends the process
            work.get()()

    def _obey(self, command: AnyCommand) -> None:
        if isinstance(command, Permit):
            self._permits.receive(command)
            return
        if isinstance(command, ControlItems) and self._control is not None:
            self._control.receive(command)
            return
        with self._commands_lock:
            if self._runner is None and isinstance(command, Stop):
                self._model_calls.drain_load(then=self._exit) if command.drain else self._exit()
            elif self._runner is None:
                self._early_commands.append(command)
            elif isinstance(command, SetSlots):
                self._runner.set_slots(command.count)
                self._slots_number = command.number
            elif isinstance(command, Stop) and command.drain:
                observer = self._observer
                written = [
                    path for path in observer.written.copy() if not (is_log(path) or observer.is_temporary(path))
                ]
                self._observations.send_writers()
                self._model_calls.drain(self._runner, written, load_has_effects=self._load_has_effects)
            elif isinstance(command, Stop):
                self._runner.stop("stopped")

    def _report_secret(self, secret: str) -> None:
        if self._channel.is_ours:
            self._send(SecretFound(list(secret.encode())))

    def _before_write(self, path: str) -> None:
        if path in self._permits.earlier_files and self._channel.is_ours:
            self._permits.await_earlier_file(path)
        if self._job.in_parallel and path not in self._permits.claimed_files and self._channel.is_ours:
            with self._observer.pause():
                self._observations.send()  # the parent must know if the file was read first
                self._permits.claim_file(path)
        if activity := self._observations.activity:
            activity.before_write(path)

    def _before_logging(self, path: str) -> None:
        if self._job.in_parallel and self._channel.is_ours:
            with self._observer.pause():
                self._send(LogOpened(path))

    def _supervise(self, runner: Runner) -> NoReturn:
        def on_tick() -> None:
            if activity := self._observations.activity:
                activity.tick()
            number = self._slots_number  # first, so that the other figures are not older than it
            slots = SlotsWanted(runner.slots_wanted, runner.slots_in_use, number)
            if slots != self._sent_slots:
                self._sent_slots = slots
                self._send(slots)

        try:
            ending = runner.supervise(on_tick)
            if self._reuse is not None:
                with self._observer.pause():
                    self._reuse.finish()
        except BaseException as error:
            ending = self._failure(error, "crash")
        self._end(ending)

    def _send_progress(self, event: Progressed) -> None:
        if self._reuse is not None:
            with self._observer.pause():
                self._reuse.flush()
        self._observations.send()
        self._send(event)

    def _failure(self, error: BaseException, kind: ErrorKind) -> SuiteEnd:
        with self._observer.pause():
            message, detail = describe(error, kind, fallback=Location(self._job.request.path, 1))
        return SuiteEnd(error=message, error_detail=detail)

    def _end(self, ending: SuiteEnd) -> NoReturn:
        with self._observer.pause():
            self._observations.send()
            self._observations.send_writers()
            logs = secrets.redact("".join(self._capture.outside_items))[-MAX_LOG_CHARACTERS:]
            plan = self._preloader.for_next_time(self._observer, self._project) if self._project else None
            self._send(SuiteEnded(replace(ending, logs=logs), plan, self._reuse.note if self._reuse else None))
        self._exit()

    def _exit(self) -> NoReturn:
        """Run exit handlers, flush files and end the process. Python's teardown is slow, and waits for threads."""
        with suppress(BaseException):
            atexit._run_exitfuncs()
            if self._observer.written:
                for file in gc.get_objects():
                    if type(file) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
                        with suppress(Exception):
                            file.flush()
            self._observations.send()
            self._observations.save()
        os._exit(0)
