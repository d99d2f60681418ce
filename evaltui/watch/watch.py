"""A session that keeps going: it reruns the suites that a change affects, and takes the user's commands."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection
from functools import partial

from msgspec.structs import replace

from evaltui.core.errors import UsageError
from evaltui.core.locations import display_path
from evaltui.core.settings import Settings
from evaltui.observe.project_files import fixed_part, is_log, output_files, stamp_at
from evaltui.observe.signatures import Dependency, Signatures
from evaltui.results.suite_state import SuiteState
from evaltui.session.active_job import ActiveJob
from evaltui.session.launch import DOTENV, Connection, worker_environment
from evaltui.session.requests import first_request, live_from_now
from evaltui.session.session import Listener, Session
from evaltui.store.outputs import REPORT, OutputStore
from evaltui.suites.discovery import SUFFIX, discover
from evaltui.watch.dependency_set import DependencySet
from evaltui.watch.effects import Authors, Effects, summarise
from evaltui.watch.files import FolderWatcher
from evaltui.watch.labels import LabelWatcher
from evaltui.watch.project_changes import ProjectChanges
from evaltui.watch.runaway import RunawayGuard
from evaltui.watch.servers import LocalServers
from evaltui.worker.protocol import Observed, RunRequest

_SETTINGS_FILE = "pyproject.toml"
_MAX_PORTS = 50
Key = tuple[str, str | None]  # a file, and its suite once that is known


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
        self.paused = False
        self._environment = environment
        self._read_settings = read_settings or (lambda: settings)
        self._held: list[RunRequest] = []  # until the pause ends
        self._files: set[str] = set()
        self._deleted: set[str] = set()
        self._searched_folders: set[str] = set()
        self._last_runs: dict[Key, DependencySet] = {}
        self._running: dict[ActiveJob, DependencySet] = {}
        self._unsettled: dict[ActiveJob, DependencySet] = {}  # those whose result is still open
        self._after_job: dict[ActiveJob, RunRequest] = {}
        self._store = OutputStore(session.root, self.state.warn)
        self._project = ProjectChanges()
        self._authors = Authors(self._store, self._project, self._own_files)
        self._servers = LocalServers(session.root)
        self._guard = RunawayGuard()
        self._paused_by: str | None = None  # the file that keeps changing
        self._stale_causes: dict[SuiteState, str] = {}  # of the results that no rerun is going to replace
        self._has_news = False  # a result went stale or the watch paused, and no run has ended since
        self._settings_broken = self._stopping = False
        session.project_changes, session.watching_since_ns = self._project.changed_at, self._project.began_ns
        self._watcher = FolderWatcher(
            lambda paths: session.post(lambda: self._files_changed(paths)),
            lambda message: session.post(lambda: self.state.warn(message)),
        )
        self._labels = LabelWatcher(
            session, lambda path, name, why: self._submit([self._after_edit((path, name), why)])
        )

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
        self._store.note_written(dict.fromkeys(output_files(self.settings, self.session.root), REPORT))
        self._discover(first=True)

    def _tick(self) -> bool:
        """Apply new settings, check local servers and publish stale results. Return whether the watch is over."""
        if not self.session.idle:
            self._guard.note_busy()
        elif self.settings is not self.session.settings:
            self.session.change_settings(self.settings)
            self._start()
            self._submit([self._after_edit((path, None), f"{_SETTINGS_FILE} changed") for path in sorted(self._files)])
            self.session.post(lambda: None)
        else:
            self._check_servers()
        if self._has_news and not (self._unsettled or self.session.scheduler.queue):
            for listener in self.session.listeners:
                listener.run_ended([])
        return self._stopping and self.session.idle

    def stop(self) -> None:
        def stop() -> None:
            self._stopping = True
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
        self.session.post(lambda: self._set_paused(paused))

    def _rerun(self, suites: Collection[str] | None, items: tuple[str, ...], fresh_judge: bool) -> None:
        keys: list[Key] = [(path, None) for path in sorted(self._files)]
        if suites is not None:
            keys = [(path, suite.name) for path, suite in self.session.registry if suite.name in suites]
        fresh = RunRequest(path="", reuse="valid" if items else "none", fresh_items=items, fresh_judge=fresh_judge)
        fresh = replace(fresh, live_since=live_from_now(items))
        requests = [replace(fresh, path=path, suite=name, trigger="asked for") for path, name in keys]
        self._held = [held for held in self._held if not {(held.path, None), (held.path, held.suite)} & set(keys)]
        self.session.enqueue(requests, first=True)

    def _set_paused(self, paused: bool) -> None:
        self.paused, self._paused_by = paused, None
        self._guard.forget()
        if paused:
            self._held += self.session.cancel("paused")
        else:
            self._release_held()

    def _release_held(self) -> None:
        held, self._held = self._held, []
        self.session.enqueue(request for request in held if request.path in self._files)

    def _submit(self, requests: list[RunRequest]) -> None:
        for request in requests:
            for suite in self.session.registry.states(request.path, request.suite):
                suite.stale = True
        if self.paused or self._stopping:
            self._held = [held for held in self._held if held not in requests] + requests
            self.state.trigger = requests[-1].trigger if requests else self.state.trigger
            self.session.announce()
        elif requests:
            self.session.enqueue(requests, first=True)

    def _after_edit(self, key: Key, trigger: str) -> RunRequest:
        if self.settings.cache:
            return RunRequest(
                path=key[0], suite=key[1], reuse="any" if self.settings.rescore else "valid", trigger=trigger
            )
        return RunRequest(path=key[0], suite=key[1], fresh_judge=True, live_since=live_from_now(), trigger=trigger)

    def _discover(self, *, first: bool = False) -> None:
        files, self._searched_folders = discover(self.settings.paths)
        gone, new = self._files - set(files), [path for path in files if path not in self._files]
        self._files = set(files)
        for path in new:
            self._project.follow(os.path.dirname(path))
        for path in gone:
            self._last_runs = {key: run for key, run in self._last_runs.items() if key[0] != path}
            self.session.forget(path)
            self.state.trigger = f"{self._shown(path)} was deleted"
        self._deleted |= gone
        # Some editors, and git, delete a file before they write it. Its outputs are as good as after any save.
        requests = [
            self._after_edit((path, None), "")
            if path in self._deleted
            else first_request(path, self.settings, watching=True)
            for path in new
        ]
        self._submit([new if first else replace(new, trigger=f"{self._shown(new.path)} appeared") for new in requests])
        if first and not files:  # a display shows "loading" until it hears something
            self.session.announce()
        if gone:
            self._retry_name_clashes()
        self._update_watches()

    def _shown(self, path: str) -> str:
        return display_path(path, self.session.root)

    def _retry_name_clashes(self, but: str | None = None) -> None:
        clashing = {path for path, suite in self.session.registry if path != but and suite.error_cause == "name_clash"}
        self._submit([self._after_edit((path, None), "another suite's name changed") for path in sorted(clashing)])

    def _own_files(self) -> set[str]:
        labels = (suite.plan.label_file for suite in self.state.suites)
        return {os.path.abspath(path) for path in (*output_files(self.settings, self.session.root), *labels) if path}

    def _update_watches(self) -> None:
        runs = [*self._last_runs.values(), *self._running.values()]
        folders = self._searched_folders.union(self._project.folders, *(run.folders for run in runs))
        linked = map(os.path.realpath, self._searched_folders - self._project.folders)
        self._watcher.watch(frozenset(folders.union(linked)))

    def _files_changed(self, paths: set[str] | None) -> None:
        files = self._project.update(paths)
        if paths is None or any(self._may_change_the_suites(path) for path in paths):
            self._discover()
        elif not files.isdisjoint(self._project.ever_folders):
            self._update_watches()
        if os.path.join(self.session.root, _SETTINGS_FILE) in files:
            self._reload_settings()
        if (paths is None or os.path.join(self.session.root, DOTENV) in paths) and self._reload_environment():
            paths = None
        self._check(paths and paths | files, files)
        saved = [
            (path, suite) for path, suite in self.session.registry if suite in self._stale_causes and path in files
        ]
        if saved and not self.session.scheduler.queue:  # a save that changes nothing still asks for a true result
            self._submit(
                [self._after_edit((path, suite.name), f"{self._shown(path)} was saved") for path, suite in saved]
            )

    def _may_change_the_suites(self, path: str) -> bool:
        if path in self._files:
            return not os.path.isfile(path)
        if path.endswith(SUFFIX) or path in map(os.path.abspath, self.settings.paths):
            return True
        return (path in self._searched_folders) != os.path.isdir(path)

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
            for path in self._files:
                self._mark_stale((path, None), str(error).removesuffix("."))
            self._settings_broken = True  # so that mending the file reruns the suites
            return
        if settings != self.settings or self._settings_broken:
            self.settings, self._settings_broken = settings, False  # they take effect once the workers have stopped
            self.session.cancel("the settings changed")

    def _check(self, paths: set[str] | None, files: Collection[str] = ()) -> None:
        """Rerun, or mark as stale, each suite that changes at these paths concern."""
        runs = self._current_runs()
        self._authors.running = list(self._unsettled.values())
        effects = Effects(self._authors, self._project, self._now(), self._is_explained, runs.values())
        requests, causes = [], set[str]()
        for key, run in runs.items():
            effect = effects.on(run, paths, files, partial(self._has_own_server, run))
            if effect.packages:
                self.session.restart_workers(self.session.pool.environment)
            if effect.rerun:
                request = self._after_edit(key, summarise(effect.rerun))
                if not self._scores_growing_file(key, effect.rerun):
                    requests.append(request)
                    causes.update(effect.rerun)
                elif job := next((job for job, its_run in self._unsettled.items() if its_run is run), None):
                    self._after_job[job] = request  # or a file that keeps growing would let no run end
                else:
                    requests.append(request)
            elif effect.stale:
                self._mark_stale(key, summarise(effect.stale))
        if causes:
            self._guard_against_runaway(causes)
        if requests:
            self._submit(requests)

    def _scores_growing_file(self, key: Key, paths: Collection[str]) -> bool:
        """Whether only the data of a suite with no target has changed, as when a log of traces is written."""
        suites = self.session.registry.states(*key)
        has_no_target = bool(suites) and all(suite.started and not suite.plan.target for suite in suites)
        return has_no_target and not any(path.endswith(".py") for path in paths)

    def _guard_against_runaway(self, causes: set[str]) -> None:
        restless = self._guard.restless(causes)
        if restless and not self.paused:
            self.paused, self._paused_by, self._has_news = True, restless, True
            self._warn_of_pause()
        elif self._paused_by and not restless:
            self.paused, self._paused_by = False, None
            self._release_held()

    def _warn_of_pause(self) -> None:
        if self._paused_by:
            self.state.warn(
                f"paused, because {self._shown(self._paused_by)} keeps changing and no edit explains it. "
                "Stop what writes it, then resume, or save another file that the suite uses."
            )

    def _is_explained(self, path: str) -> bool:
        return path.endswith(SUFFIX) or path in (
            os.path.join(self.session.root, name) for name in (DOTENV, _SETTINGS_FILE)
        )

    def _has_own_server(self, run: DependencySet) -> bool:
        """Whether the suite's target talks to a server on this machine that may run the project's code."""
        return run.unseen.http_target or self._servers.may_be_the_projects(run.unseen.local_ports)

    def _check_servers(self) -> None:
        """Rerun for a server that was restarted after an edit. With no edit, only mark the result."""
        runs = self._last_runs
        for port, since in self._servers.restarted(
            {p for run in runs.values() for p in run.unseen.local_ports}
        ).items():
            server = f"the server on port {port}"
            changed = (path for path, at in self._project.changed_at.items() if at > since and os.path.isabs(path))
            edited = any(not is_log(path) and self._authors.of(path) == "user" for path in changed)
            for key, run in runs.items():
                if port in run.unseen.local_ports and self._has_own_server(run):
                    self._project.changed_at[server] = time.time_ns()
                    if edited:
                        self._submit([self._after_edit(key, f"{server} was restarted")])
                    else:
                        self._mark_stale(key, f"{server} was restarted")
            self.session.post(lambda: None)

    def _mark_stale(self, key: Key, cause: str) -> None:
        for suite in self.session.registry.states(*key):
            if not suite.stale:
                suite.stale = self._has_news = True
                self._stale_causes[suite] = self.state.trigger = cause
        self.session.announce()

    def _current_runs(self) -> dict[Key, DependencySet]:
        """Return what each suite depends on. A running suite stands in for its last run, and comes last."""
        runs = dict(self._last_runs)
        for job, running in self._running.items():
            if not job.superseded and job.request.path in self._files:  # a worker may outlast its deleted file
                runs.pop(_key(job), None)
                runs[_key(job)] = running
        return runs

    def _now(self) -> Signatures:
        return Signatures(self.session.pool.environment)

    def job_began(self, job: ActiveJob) -> None:
        run = self._running[job] = self._unsettled[job] = DependencySet(self.session.root)
        own_file = Dependency("file", job.request.path)
        run.add([(own_file, self._now()[own_file])])

    def suites_renamed(self, path: str) -> None:
        names = self.session.registry.names(path)
        self._last_runs = {key: run for key, run in self._last_runs.items() if key[0] != path or key[1] in names}
        self._retry_name_clashes(but=path)

    def observed(self, job: ActiveJob, event: Observed) -> None:
        run = self._running[job]
        run.add(event.dependencies)
        run.written.update(event.written)
        if job.suite is None:
            run.read_on_load.update(path for (kind, path), _ in event.dependencies if kind == "file")
        # A replayed request connects to nothing, so the servers of the last run still count.
        before = self._last_runs.get(_key(job), run).unseen.local_ports if job.request.reuse != "none" else ()
        run.unseen = replace(event.unseen, local_ports=tuple({*event.unseen.local_ports, *before})[-_MAX_PORTS:])
        self._servers.follow(event.unseen.local_ports, run.began_ns)
        for folder in map(fixed_part, event.unseen.declared):
            self._project.follow(folder)
        self._update_watches()
        # A save between the suite's read and now was reported to nobody.
        self._check({dependency.subject for dependency, _ in event.dependencies})

    def changed(self) -> None:
        for job in [job for job in self._unsettled if job.over and job.reported]:
            self._settle(job)  # before the result is shown

    def _settle(self, job: ActiveJob) -> None:
        """Weigh the changes that the job, or its child processes, C libraries or servers, may have made."""
        if (run := self._unsettled.pop(job, None)) is None:
            return
        files: set[str] = set()
        if run.unseen.may_read_any_file:
            called = job.suite is None or job.suite.reused < len(job.suite.arrivals) or not job.reported
            files = self._project.update(None) if called else set()
            files |= self._authors.settle(run)
        if paths := files.union(*(other.undecided for other in self._current_runs().values())):
            self._check(paths, files)

    def wrote_late(self, paths: tuple[str, ...]) -> None:
        self._store.note_written({path: str(stamp_at(path)) for path in paths})

    def job_ended(self, job: ActiveJob) -> None:
        self._settle(job)
        run = self._running.pop(job)
        if (request := self._after_job.pop(job, None)) and job.over and request.path in self._files:
            self._submit([request])
        if not job.reported:  # a worker that is killed cannot say how it left its files
            self.wrote_late(tuple(filter(self._project.changed_at.__contains__, run.written)))
        path, name = key = _key(job)
        if path not in self._files or not job.over:  # then it only loaded the file, and its forks report for it
            return
        if not (job.reported or job.superseded or job.suite) and job.worker.preloaded.plan.modules:
            self.session.restart_workers(self.session.pool.environment)  # its early imports may be out of date
        now = self._now()
        if not job.reported:  # it may not have told all that it reads
            for (other_path, other_name), before in self._last_runs.items():
                if other_path == path and name in (None, other_name):
                    run.add((dependency, now[dependency]) for dependency in before.signatures)
        if name is None:
            self._last_runs = {other: earlier for other, earlier in self._last_runs.items() if other[0] != path}
        elif name not in self.session.registry.names(path):
            return
        self._last_runs.pop((path, None), None)
        self._last_runs[key] = run
        self._update_watches()

    def run_ended(self, ran: list[SuiteState]) -> None:
        self._has_news = False
        self._warn_of_pause()
        self._stale_causes = {suite: cause for suite, cause in self._stale_causes.items() if suite in self.state.suites}
        for suite, cause in self._stale_causes.items():
            self.state.warn(f"{suite.name} is stale: {cause}. Save its file, or rerun it.")


def _key(job: ActiveJob) -> Key:
    return job.request.path, job.name
