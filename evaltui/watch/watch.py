"""A session that keeps going: it reruns the suites that a change affects, and takes the user's commands."""

from __future__ import annotations

import os
from collections.abc import Collection

from msgspec.structs import replace

from evaltui.core.errors import UsageError
from evaltui.core.locations import display_path
from evaltui.core.settings import Settings
from evaltui.observe.signatures import split
from evaltui.results.suite_state import SuiteState
from evaltui.session.active_job import ActiveJob
from evaltui.session.launch import DOTENV, Connection, worker_environment
from evaltui.session.requests import first_request, live_from_now
from evaltui.session.session import Listener, Session
from evaltui.suites.discovery import SUFFIX, discover
from evaltui.watch.dependency_set import DependencySet, Signatures, is_certainly_an_edit, is_our_output, summarise
from evaltui.watch.files import FolderWatcher
from evaltui.worker.protocol import Observed, RunRequest

Key = tuple[str, str | None]  # a file, and its suite once that is known


class Watch(Listener):
    """`serve` runs it on the calling thread. `rerun`, `cancel`, `set_paused` and `stop` are safe from any other."""

    def __init__(self, settings: Settings, environment: dict[str, str], first_worker: Connection | None = None) -> None:
        self.session = Session(settings, environment, first_worker, watching=True)
        self.session.listeners.append(self)
        self.settings = settings
        self.state = self.session.state
        self.lock = self.session.lock
        self.history = self.session.history
        self.paused = False
        self._held: list[RunRequest] = []  # until the pause ends
        self._files: set[str] = set()
        self._deleted: set[str] = set()
        self._searched_folders: set[str] = set()
        self._ledgers: dict[Key, DependencySet] = {}
        self._unsteady: dict[Key, set[str]] = {}
        self._excused: set[str] = set()  # unsteady dependencies that the user has been told of
        self._running: dict[ActiveJob, DependencySet] = {}
        self._prompted_by_writes: set[Key] = set()  # each only once a round, or two suites could loop
        self._stopping = False
        self._watcher = FolderWatcher(
            lambda paths: self.session.post(lambda: self._files_changed(paths)),
            lambda message: self.session.post(lambda: self.state.warn(message)),
        )

    def serve(self) -> None:
        try:
            self.session.post(lambda: self._discover(first=True))
            self.session.serve(until=lambda: self._stopping and self.session.idle)
        finally:
            self._watcher.close()
            self.session.close()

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
        """A pause stops the run under way. What it had finished is kept for when the pause ends."""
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
        self.paused = paused
        if paused:
            self._held += self.session.cancel("paused")
        else:
            held, self._held = self._held, []
            self.session.enqueue(each for each in held if each.path in self._files)

    def _submit(self, requests: list[RunRequest]) -> None:
        for request in requests:
            for suite in self.session.registry.states(request.path, request.suite):
                suite.stale = True
        if self.paused or self._stopping:
            self._held += requests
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
        for path in gone:
            self._ledgers = {key: ledger for key, ledger in self._ledgers.items() if key[0] != path}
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
        self._submit(
            [each if first else replace(each, trigger=f"{self._shown(each.path)} appeared") for each in requests]
        )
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

    def _update_watches(self) -> None:
        ledgers = [*self._ledgers.values(), *self._running.values()]
        folders = self._searched_folders.union([self.session.root], *(ledger.folders for ledger in ledgers))
        self._watcher.watch(frozenset(folders | {os.path.realpath(each) for each in self._searched_folders}))

    def _files_changed(self, paths: set[str] | None) -> None:
        if paths is None or any(self._may_change_the_suites(path) for path in paths):
            self._discover()
        if (paths is None or os.path.join(self.session.root, DOTENV) in paths) and self._reload_environment():
            paths = None
        self._check(paths)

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
        if environment == self.session.pool.environment:
            return False
        self.session.restart_workers(environment)
        return True

    def _check(self, paths: set[str] | None, *, written_by: Key | None = None) -> None:
        now, requests = self._now(), []
        for key, ledger in self._current_ledgers().items():
            concerned = {each for each in ledger.concerned_by(paths) if not is_our_output(each)}
            for running in self._running.values():  # what a running suite writes is looked at when it has ended
                concerned = {each for each in concerned if not running.may_be_own_work(each)}
            changes = ledger.changes(concerned, now)
            ledger.accept(changes, now)
            if not changes or (written_by is not None and key in self._prompted_by_writes):
                continue
            if written_by is not None:
                self._prompted_by_writes.add(key)
            if any(each.startswith("packages:") for each in changes):
                self.session.restart_workers(self.session.pool.environment)
            requests.append(self._after_edit(key, summarise(changes)))
        self._submit(requests)

    def _current_ledgers(self) -> dict[Key, DependencySet]:
        """A running suite's ledger stands in for that of its last run, and comes last."""
        ledgers = dict(self._ledgers)
        for job, running in self._running.items():
            if not job.superseded:
                ledgers.pop(_key(job), None)
                ledgers[_key(job)] = running
        return ledgers

    def _now(self) -> Signatures:
        return Signatures(self.session.pool.environment)

    def job_began(self, job: ActiveJob) -> None:
        ledger = self._running[job] = DependencySet(self.session.root)
        own_file = f"file:{job.request.path}"
        ledger.add({own_file: self._now().of(own_file)})

    def suites_renamed(self, path: str) -> None:
        names = self.session.registry.names(path)
        self._ledgers = {key: each for key, each in self._ledgers.items() if key[0] != path or key[1] in names}
        self._retry_name_clashes(but=path)

    def observed(self, job: ActiveJob, event: Observed) -> None:
        self._running[job].add(event.dependencies, event.written)
        self._update_watches()
        # A save between the suite's read and now was reported to nobody.
        self._check({split(each)[1] for each in event.dependencies})

    def job_ended(self, job: ActiveJob) -> None:
        ledger = self._running.pop(job)
        path, name = key = _key(job)
        if path not in self._files or not job.over:  # then it only loaded the file, and its forks report for it
            return
        now = self._now()
        if not (job.reported or job.superseded or job.suite) and job.worker.preloaded.plan.modules:
            self.session.restart_workers(self.session.pool.environment)  # its early imports may be out of date
        if not job.reported:  # it may not have told all that it reads
            for (other_path, other_name), before in self._ledgers.items():
                if other_path == path and name in (None, other_name):
                    ledger.add({each: now.of(each) for each in before.signatures})
        if name is None:
            self._ledgers = {other: each for other, each in self._ledgers.items() if other[0] != path}
        elif name not in self.session.registry.names(path):
            return
        self._ledgers.pop((path, None), None)
        self._ledgers[key] = ledger
        ledger.accept(filter(ledger.is_own_work, list(ledger.signatures)), now)
        changed = self._weigh_doubtful_changes(key, ledger, now)
        self._update_watches()
        self._check(ledger.written | changed, written_by=key)

    def _weigh_doubtful_changes(self, key: Key, ledger: DependencySet, now: Signatures) -> set[str]:
        """What changes during two runs in a row is the suite's own doing. The first time, it may be an edit.

        Returns the paths that changed.
        """
        doubtful = (each for each in ledger.signatures if not is_certainly_an_edit(each) and not is_our_output(each))
        changes = ledger.changes(doubtful, now)
        ledger.accept(changes, now)
        first_time = {each: words for each, words in changes.items() if each not in self._unsteady.get(key, ())}
        self._unsteady[key] = set(changes)
        if first_time:
            self._submit([self._after_edit(key, summarise(first_time))])
        elif unexplained := {each: words for each, words in changes.items() if each not in self._excused}:
            self._excused.update(unexplained)
            self.state.warn(
                f"{summarise(unexplained)} during two runs in a row, which is taken as the suite's own writing. "
                "If that was your edit, rerun the suite."
            )
        return {split(each)[1] for each in changes}

    def run_ended(self, ran: list[SuiteState]) -> None:
        self._prompted_by_writes.clear()


def _key(job: ActiveJob) -> Key:
    return job.request.path, job.name
