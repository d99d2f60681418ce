"""A session that keeps going: it reruns the suites that a change affects, and takes the user's commands."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Iterable
from functools import partial

from msgspec.structs import replace

from evaltui.core.errors import UsageError
from evaltui.core.locations import display_path
from evaltui.core.settings import Settings
from evaltui.observe.project_files import fixed_part, is_log, output_files, stamp_at
from evaltui.observe.signatures import Signatures
from evaltui.results.suite_state import SuiteState
from evaltui.session.active_job import ActiveJob
from evaltui.session.launch import DOTENV, Connection, worker_environment
from evaltui.session.listener import Listener
from evaltui.session.requests import first_request, live_from_now
from evaltui.session.session import Session
from evaltui.store.outputs import REPORT, OutputStore
from evaltui.suites.discovery import SUFFIX
from evaltui.watch.authors import Authors
from evaltui.watch.dependency_set import DependencySet
from evaltui.watch.effects import Effects, summarise
from evaltui.watch.files import FolderWatcher, is_polling_forced
from evaltui.watch.labels import LabelWatcher
from evaltui.watch.project_changes import ProjectChanges
from evaltui.watch.reruns import Reruns, request_after_edit
from evaltui.watch.servers import LocalServers
from evaltui.watch.suite_files import SuiteFiles
from evaltui.watch.suite_runs import Key, SuiteRuns, key_of
from evaltui.worker.protocol import Observed, RunRequest

_SETTINGS_FILE = "pyproject.toml"


class Watch(Listener):
    """Reruns suites as files change. One thread calls `serve`; others may `rerun`, `cancel`, `set_paused` or `stop`."""

    def __init__(
        self,
        settings: Settings,
        environment: dict[str, str],
        first_worker: Connection | None = None,
        read_settings: Callable[[], Settings] | None = None,
    ) -> None:
        self.session = session = Session(settings, environment, first_worker, watching=True)
        session.listeners.append(self)  # the first, so that its warnings are in each summary
        self.settings = settings
        self.state, self.lock, self.history = session.state, session.lock, session.history
        self._environment = environment
        self._read_settings = read_settings or (lambda: settings)
        self._files = SuiteFiles()
        self._runs = SuiteRuns(session.root, self._now)
        self._reruns = Reruns(session, self._files)
        self._after_job: dict[ActiveJob, RunRequest] = {}
        self._store = OutputStore(session.root, self.state.warn)
        self._project = ProjectChanges()
        self._authors = Authors(self._store, self._project, self._own_files)
        self._authors.running, self._authors.alive = self._runs.unsettled.values(), self._runs.running.values()
        self._servers = LocalServers(session.root)
        self._settings_broken = False
        session.project_changes, session.watching_since_ns = self._authors.edited_at, self._project.began_ns
        session.followed_folders = None if is_polling_forced() else self._project.folders
        self._watcher = FolderWatcher(
            lambda paths: session.post(lambda: self._files_changed(paths)),
            lambda message: session.post(lambda: self.state.warn(message)),
        )
        self._labels = LabelWatcher(session, lambda path, name, why: self._rerun_after_edit([(path, name)], why))

    @property
    def paused(self) -> bool:
        return self._reruns.paused

    def serve(self) -> None:
        try:
            self.session.post(self._start)
            self.session.serve(until=self._tick)
        finally:
            self._watcher.close()
            self._labels.close()
            self._store.close()
            self.session.close()

    def _start(self) -> None:
        self._project.follow(self.session.root)
        self._authors.written_by_runs = [os.path.abspath(pattern) for pattern in self.settings.written_by_runs]
        self._store.note_written(dict.fromkeys(output_files(self.settings, self.session.root), REPORT))
        self._discover(first=True)

    def _tick(self) -> bool:
        """Apply new settings, check local servers and publish stale results. Return whether the watch is over."""
        if not self.session.idle:
            self._reruns.guard.note_busy()
        elif self.settings is not self.session.settings:
            self.session.change_settings(self.settings)
            self._start()
            self._rerun_after_edit(self._all_suites(), f"{_SETTINGS_FILE} changed")
            self.session.post(lambda: None)
        else:
            self._check_servers()
        if self._reruns.has_news and not (self._runs.unsettled or self.session.scheduler.queue):
            for listener in self.session.listeners:
                listener.run_ended([])
        return self._reruns.stopping and self.session.idle

    def stop(self) -> None:
        def stop() -> None:
            self._reruns.stopping = True
            self.session.interrupt()

        self.session.post(stop)

    def rerun(
        self, suites: Collection[str] | None = None, items: Collection[str] = (), *, fresh_judge: bool = False
    ) -> None:
        """Call the target again, for these suites (None: all) or only for these case ids of theirs.

        It works during a pause too. With `fresh_judge`, the judge is asked again as well.
        """
        self.session.post(lambda: self._rerun(suites, tuple(items), fresh_judge or not self.settings.cache))

    def cancel(self) -> None:
        def cancel() -> None:
            self.session.cancel("cancelled")

        self.session.post(cancel)

    def set_paused(self, paused: bool) -> None:
        """Pause or resume. A pause stops the run under way, and keeps its finished items for the resumed run."""
        self.session.post(lambda: self._reruns.set_paused(paused))

    def _rerun(self, suites: Collection[str] | None, items: tuple[str, ...], fresh_judge: bool) -> None:
        keys = self._all_suites()
        if suites is not None:
            keys = [(path, suite.name) for path, suite in self.session.registry if suite.name in suites]
        fresh = RunRequest(path="", reuse="valid" if items else "none", fresh_items=items, fresh_judge=fresh_judge)
        fresh = replace(fresh, live_since=live_from_now(items))
        requests = [replace(fresh, path=path, suite=name, trigger="asked for") for path, name in keys]
        self._reruns.submit_despite_pause(requests)

    def _all_suites(self) -> list[Key]:
        return [(path, None) for path in sorted(self._files.paths)]

    def _rerun_after_edit(self, keys: Iterable[Key], trigger: str) -> None:
        self._reruns.submit([request_after_edit(key, trigger, self.settings) for key in keys])

    def _discover(self, *, first: bool = False) -> None:
        new, gone = self._files.search(self.settings.paths)
        for path in new:
            self._project.follow(os.path.dirname(path))
        for path in gone:
            self._runs.forget(path)
            self.session.forget(path)
            self.state.trigger = f"{self._shown(path)} was deleted"
        # Some editors, and git, delete a file before they write it. Its outputs are as good as after any save.
        requests = [
            request_after_edit((path, None), "", self.settings)
            if path in self._files.once_deleted
            else first_request(path, self.settings, watching=True)
            for path in new
        ]
        self._reruns.submit(
            [new if first else replace(new, trigger=f"{self._shown(new.path)} appeared") for new in requests]
        )
        if first and not self._files.paths:  # a display shows "loading" until it hears something
            self.session.announce()
        if gone:
            self._retry_name_clashes()
        self._update_watches()

    def _shown(self, path: str) -> str:
        return display_path(path, self.session.root)

    def _retry_name_clashes(self, but: str | None = None) -> None:
        clashing = {path for path, suite in self.session.registry if path != but and suite.error_cause == "name_clash"}
        self._rerun_after_edit([(path, None) for path in sorted(clashing)], "another suite's name changed")

    def _own_files(self) -> set[str]:
        labels = (suite.plan.label_file for suite in self.state.suites)
        return {os.path.abspath(path) for path in (*output_files(self.settings, self.session.root), *labels) if path}

    def _update_watches(self) -> None:
        searched = self._files.searched_folders
        folders = searched | self._project.folders | self._runs.folders()
        linked = map(os.path.realpath, searched - self._project.folders)
        self._watcher.watch(frozenset(folders.union(linked)))

    def _files_changed(self, paths: set[str] | None) -> None:
        files = self._project.update(paths)
        self._authors.note_changes(files)
        if paths is None or any(map(self._files.may_differ_after, paths)):
            self._discover()
        elif not files.isdisjoint(self._project.ever_folders):
            self._update_watches()
        if os.path.join(self.session.root, _SETTINGS_FILE) in files:
            self._reload_settings()
        if (paths is None or os.path.join(self.session.root, DOTENV) in paths) and self._reload_environment():
            paths = None
        self._check(paths and paths | files, files)
        if not self.session.scheduler.queue:  # a save that changes nothing still asks for a true result
            for path, suite in list(self.session.registry):
                if path in files and suite in self._reruns.stale_causes:
                    self._rerun_after_edit([(path, suite.name)], f"{self._shown(path)} was saved")

    def _reload_environment(self) -> bool:
        try:
            environment = worker_environment()
        except UsageError as error:
            self.state.warn(str(error))
            return False
        if environment == self._environment:
            return False
        self._environment = environment
        self.session.restart_workers(environment)
        return True

    def _reload_settings(self) -> None:
        try:
            settings = self._read_settings()
        except UsageError as error:
            for key in self._all_suites():
                self._reruns.mark_stale(key, str(error).removesuffix("."))
            self._settings_broken = True  # so that mending the file reruns the suites
            return
        if settings != self.settings or self._settings_broken:
            self.settings, self._settings_broken = settings, False  # they take effect once the workers have stopped
            self.session.cancel("the settings changed")

    def _check(self, paths: set[str] | None, files: Collection[str] = ()) -> None:
        """Rerun, or mark as stale, each suite that changes at these paths concern."""
        runs = self._runs.current(self._files.paths)
        effects = Effects(self._authors, self._project, self._now(), self._is_explained, runs.values())
        requests, causes = [], set[str]()
        for key, run in runs.items():
            effect = effects.on(run, paths, files, partial(self._has_own_server, run))
            if effect.packages:
                self.session.restart_workers(self.session.pool.environment)
            if effect.rerun:
                request = request_after_edit(key, summarise(effect.rerun), self.settings)
                if not self._scores_growing_file(key, effect.rerun):
                    requests.append(request)
                    causes.update(effect.rerun)
                elif job := next((job for job, its_run in self._runs.unsettled.items() if its_run is run), None):
                    self._after_job[job] = request  # or a file that keeps growing would let no run end
                else:
                    requests.append(request)
            elif effect.stale:
                self._reruns.mark_stale(key, summarise(effect.stale))
        if causes:
            self._reruns.pause_if_runaway(causes)
        if requests:
            self._reruns.submit(requests)

    def _scores_growing_file(self, key: Key, paths: Collection[str]) -> bool:
        """Whether only the data of a suite with no target has changed, as when a log of traces is written."""
        suites = self.session.registry.states(*key)
        has_no_target = bool(suites) and all(suite.started and not suite.plan.target for suite in suites)
        return has_no_target and not any(path.endswith(".py") for path in paths)

    def _is_explained(self, path: str) -> bool:
        return path.endswith(SUFFIX) or path in (
            os.path.join(self.session.root, name) for name in (DOTENV, _SETTINGS_FILE)
        )

    def _has_own_server(self, run: DependencySet) -> bool:
        """Whether the suite's target talks to a server on this machine that may run the project's code."""
        return run.unseen.http_target or self._servers.may_be_the_projects(run.unseen.local_ports)

    def _check_servers(self) -> None:
        """Rerun for a server that was restarted after an edit. With no edit, only mark the result."""
        runs = self._runs.last
        ports = {port for run in runs.values() for port in run.unseen.local_ports}
        for port, since in self._servers.restarted(ports).items():
            keys = [key for key, run in runs.items() if port in run.unseen.local_ports and self._has_own_server(run)]
            server = f"the server on port {port}"
            changed = (path for path, at in self._project.changed_at.items() if at > since and os.path.isabs(path))
            if any(not is_log(path) and self._authors.of(path) == "user" for path in changed):
                self._rerun_after_edit(keys, f"{server} was restarted")
            else:
                for key in keys:
                    self._reruns.mark_stale(key, f"{server} was restarted")
            if keys:
                self._project.changed_at[server] = self._authors.edited_at[server] = time.time_ns()
            self.session.post(lambda: None)

    def _now(self) -> Signatures:
        return Signatures(self.session.pool.environment)

    def job_began(self, job: ActiveJob) -> None:
        self._runs.begin(job).edits_before = self._authors.edited_at.copy()

    def suites_renamed(self, path: str) -> None:
        self._runs.forget(path, keep=self.session.registry.names(path))
        self._retry_name_clashes(but=path)

    def observed(self, job: ActiveJob, event: Observed) -> None:
        run = self._runs.add(job, event)
        self._servers.follow(event.unseen.local_ports, run.began_ns)
        for folder in map(fixed_part, event.unseen.declared):
            self._project.follow(folder)
        self._update_watches()
        # A save between the suite's read and now was reported to nobody.
        self._check({dependency.subject for dependency, _ in event.dependencies})

    def changed(self) -> None:
        for job, run in list(self._runs.unsettled.items()):
            run.is_first_load &= job.suite is None
            if job.over and job.reported:
                self._settle(job)  # before the result is shown

    def _settle(self, job: ActiveJob) -> None:
        """Weigh the changes that the job may have made: once for its result, and again when its worker has exited."""
        run, is_first = self._runs.running[job], job in self._runs.unsettled
        if not is_first and self._runs.current(self._files.paths).get(key_of(job)) is not run:
            return
        called = job.suite is None or job.suite.reused < len(job.suite.arrivals) or not job.reported
        # The news of its last writes may still be on its way.
        anywhere = run.unseen.may_read_any_file and bool(called or self.settings.written_by_runs)
        anywhere |= not job.reported and (run.may_start_process or run.may_use_native_code)
        files = self._project.update(None if is_first and anywhere else {*run.written_from_python, *run.writers.own})
        self._authors.note_changes(files)
        files |= self._authors.undecided
        self._runs.unsettled.pop(job, None)
        run.has_result = job.reported
        files |= self._authors.settle(run, partial(self._has_own_server, run), called_target=called)
        self._runs.share_writes(job)
        if paths := files.union(*(other.undecided for other in self._runs.current(self._files.paths).values())):
            self._check(paths, files)

    def wrote_late(self, paths: tuple[str, ...]) -> None:
        self._store.note_written({path: str(stamp_at(path)) for path in paths})

    def job_ended(self, job: ActiveJob) -> None:
        self._runs.running[job].has_exited = True
        self._settle(job)
        run, path = self._runs.running.pop(job), job.request.path
        self._authors.date_edits()
        run.writers.end()
        if not job.reported:  # a worker that is killed cannot say how it left its files
            self.wrote_late(tuple(filter(self._project.changed_at.__contains__, run.written)))
        request = self._after_job.pop(job, None)
        if path not in self._files.paths or not job.over:  # then it only loaded the file, and its forks report for it
            return
        if request:
            self._reruns.submit([request])
        if not (job.reported or job.superseded or job.suite) and job.worker.preloaded.plan.modules:
            self.session.restart_workers(self.session.pool.environment)  # its early imports may be out of date
        self._runs.keep(job, run, self.session.registry.names(path))
        self._update_watches()

    def run_ended(self, ran: list[SuiteState]) -> None:
        self._reruns.add_warnings()
