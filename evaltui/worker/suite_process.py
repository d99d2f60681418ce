"""Loads and runs one suite, in a process that has run no other and ends with it."""

from __future__ import annotations

import atexit
import gc
import glob
import io
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import NoReturn

from msgspec.structs import replace

from evaltui.base import secrets
from evaltui.base.errors import NameClash, SuiteError
from evaltui.base.locations import Location, display_path, is_installed
from evaltui.dependencies import hooks
from evaltui.dependencies.observer import Observer
from evaltui.dependencies.project import Project
from evaltui.models.gateway import Gateway
from evaltui.results.events import (
    Event,
    FileLoaded,
    Observed,
    Progressed,
    RestartNeeded,
    SuiteEnded,
    SuiteStarted,
    Warned,
)
from evaltui.results.failures import describe
from evaltui.results.records import Ending, ErrorKind
from evaltui.runner.item import MAX_LOG_CHARACTERS
from evaltui.runner.runner import Runner
from evaltui.store.judge_cache import JudgeCache
from evaltui.store.outputs import OutputStore
from evaltui.suites.discovery import walk
from evaltui.suites.loading import load_suites
from evaltui.suites.planning import Prepared, prepare
from evaltui.suites.suite import Suite
from evaltui.worker.capture import Capture
from evaltui.worker.preloader import Warmth
from evaltui.worker.protocol import Job
from evaltui.worker.reuse import Reuse, outline_project


class SuiteProcess:
    def __init__(self, job: Job, send: Callable[[Event], None], warmth: Warmth, capture: Capture) -> None:
        self._job, self._send, self._warmth, self._capture = job, send, warmth, capture
        self._observer = Observer(dict(os.environ))
        self._store = OutputStore(job.root, self._warn)
        self._project: Project | None = None
        self._reuse: Reuse | None = None
        self._sent_dependencies = 0
        self._sent_writes: set[str] = set()

    def run(self) -> NoReturn:
        observer, path = self._observer, self._job.request.path
        for folder in sys.path:
            if is_installed(folder + os.sep):
                observer.read_for_target(f"packages:{folder}")
        observer.on_import = self._send_observations  # in case that module hangs, or ends the process
        hooks.install(observer)
        try:
            try:
                suites = load_suites(path)
            finally:
                observer.loading = False
                with observer.pause():
                    secrets.register_environment()
            prepared = self._prepare(suites)
        except BaseException as error:  # sys.exit() at import is a suite that did not load
            self._restart_if_needed()
            self._end(self._failure(error, "suite"))
        if prepared is None:
            self._end(Ending())
        try:
            self._run_suite(prepared, suites)
        except Exception as error:
            self._end(self._failure(error, "crash"))

    def _prepare(self, suites: dict[str, Suite]) -> Prepared | None:
        job, request = self._job, self._job.request
        with self._observer.pause(), suppress(RecursionError):  # too deep to analyse: nothing is reused
            self._project = outline_project(self._observer, self._store)
        self._restart_if_needed()
        names = {secrets.redact(name): name for name in suites}  # the parent knows them only as masked
        if len(names) < len(suites):
            raise SuiteError("two suites have one name once keys are masked. Give each its own name=.")
        self._send(FileLoaded(tuple(names)))
        masked = request.suite or next(iter(names))
        if request.list_only or (name := names.get(masked)) is None:
            return None
        if other := job.taken_names.get(masked):
            problem = f'two suites are named "{name}"; the other is in {other}. Give each its own name=.'
            raise NameClash(problem, suites[name].where)
        return prepare(suites[name], name, display_path(request.path), job.settings)

    def _restart_if_needed(self) -> None:
        """The last moment at which nothing has been paid for."""
        with self._observer.pause():
            if self._warmth.changed_the_result(self._observer, self._project):
                self._send(RestartNeeded(cold=True))
                self._exit()
        if self._job.watching and self._observer.changed_since_read(("file",)):  # it saw half of a save
            self._send(RestartNeeded(cold=False))
            self._exit()

    def _run_suite(self, prepared: Prepared, suites: dict[str, Suite]) -> NoReturn:
        job, request, settings = self._job, self._job.request, self._job.settings
        if settings.dry_run or not prepared.cases:
            self._send(SuiteStarted(prepared.plan))
            self._end(Ending())
        self._add_unseen_dependencies(prepared.suite)
        with self._observer.pause():
            if prepared.target is not None and self._project is not None:
                built_at = [site for suite in suites.values() for site in suite.built_at]
                self._reuse = Reuse(job, prepared, self._project, built_at, self._observer, self._store)
        self._send(SuiteStarted(prepared.plan, self._reuse.note if self._reuse else None))
        self._send_observations()
        gateway = Gateway(
            cache=JudgeCache(job.root, self._warn),
            max_in_flight=prepared.concurrency,
            max_judge_calls=settings.max_judge_calls,
            limits=settings.providers,
        )
        fresh_judge = request.fresh_judge and (set(request.fresh_items) or True)
        runner = Runner(prepared, gateway, self._send_progress, outputs=self._reuse, fresh_judge=fresh_judge)

        # This thread takes items too: with concurrency=1, objects made at import stay on their own thread.
        runner.reserve_lane()
        threading.Thread(target=Context().run, args=(self._supervise, runner), name="evaltui-supervisor").start()
        runner.work()
        while True:  # until the supervisor ends the process
            with suppress(SystemExit):  # sent by the watchdog
                threading.Event().wait()

    def _supervise(self, runner: Runner) -> NoReturn:
        try:
            ending = runner.supervise()
            if self._reuse is not None:
                with self._observer.pause():
                    self._reuse.finish()
        except BaseException as error:
            ending = self._failure(error, "crash")
        self._end(ending)

    def _add_unseen_dependencies(self, suite: Suite) -> None:
        observer, folder = self._observer, os.path.dirname(self._job.request.path)
        for pattern in suite.depends_on:
            matches = glob.glob(os.path.join(glob.escape(folder), pattern), recursive=True)
            if not matches:
                self._warn(
                    f'depends_on "{pattern}" matches no file. It is relative to {display_path(folder + os.sep) or "./"}'
                )
            if not glob.has_magic(pattern):
                matches = [os.path.join(folder, pattern)]
            for match in map(os.path.abspath, matches):
                self._depend_on_tree(match) if os.path.isdir(match) else observer.read_for_target(f"touched:{match}")

        def depend_on_everything() -> None:
            observer.read_for_target("env:*")
            if not suite.depends_on:
                self._depend_on_tree(self._job.root)
                if not folder.startswith(self._job.root):
                    self._depend_on_tree(folder)

        observer.on_subprocess = depend_on_everything
        if observer.started_subprocess:
            depend_on_everything()

    def _depend_on_tree(self, root: str) -> None:
        settings = self._job.settings
        reports = {
            os.path.join(self._job.root, path) for path in (settings.json, settings.junit, settings.markdown) if path
        }
        with self._observer.pause():
            for folder, names in walk(root):
                self._observer.read_for_target(f"list:{folder}")
                for path in {os.path.join(folder, name) for name in names} - set(map(os.path.normpath, reports)):
                    self._observer.read_for_target(f"touched:{path}")

    def _send_progress(self, event: Progressed) -> None:
        if self._reuse is not None:
            with self._observer.pause():
                self._reuse.flush()
        self._send_observations()
        self._send(event)

    def _send_observations(self) -> None:
        observer = self._observer
        if self._job.watching and (
            len(observer.signatures) > self._sent_dependencies or len(observer.written) > len(self._sent_writes)
        ):
            dependencies = list(observer.signatures.copy().items())
            written = observer.written.copy()
            self._send(Observed(dict(dependencies[self._sent_dependencies :]), tuple(written - self._sent_writes)))
            self._sent_dependencies, self._sent_writes = len(dependencies), written

    def _warn(self, message: str) -> None:
        self._send(Warned(message))

    def _failure(self, error: BaseException, kind: ErrorKind) -> Ending:
        with self._observer.pause():
            message, detail = describe(error, kind, fallback=Location(self._job.request.path, 1))
        return Ending(error=message, error_detail=detail)

    def _end(self, ending: Ending) -> NoReturn:
        with self._observer.pause():
            self._send_observations()
            logs = secrets.redact("".join(self._capture.outside_items))[-MAX_LOG_CHARACTERS:]
            warm_up = self._warmth.for_next_time(self._observer, self._project) if self._project else None
            self._send(SuiteEnded(replace(ending, logs=logs), warm_up, self._reuse.note if self._reuse else None))
        self._exit()

    def _exit(self) -> NoReturn:
        """Python's own teardown is slow, and waits for stuck threads. Do only the part that saves the user's work."""
        with suppress(BaseException):
            atexit._run_exitfuncs()
            if self._observer.written:
                for each in gc.get_objects():
                    if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
                        with suppress(Exception):
                            each.flush()
            self._send_observations()
        os._exit(0)
