"""A session that keeps going: it reruns the suites that a change affects, and takes the user's commands."""

from __future__ import annotations

import os
from collections.abc import Collection
from subprocess import Popen

from msgspec.structs import replace

from evaltui.base.errors import UsageError
from evaltui.base.locations import display_path
from evaltui.base.settings import Settings
from evaltui.dependencies.signatures import split
from evaltui.results.events import Observed
from evaltui.results.suite_state import SuiteState
from evaltui.session.active_job import Turn
from evaltui.session.launch import DOTENV, worker_environment
from evaltui.session.requests import first_request
from evaltui.session.session import Listener, Session
from evaltui.suites.discovery import SUFFIX, discover
from evaltui.watch.files import FolderWatcher
from evaltui.watch.ledger import Ledger, Signatures, is_certainly_an_edit, is_our_output, summarise
from evaltui.worker.protocol import Request

Key = tuple[str, str | None]  # a file, and its suite once that is known


class Watch(Listener):
    """`serve` runs it on the calling thread. `rerun`, `cancel`, `set_paused` and `stop` are safe from any other."""

    def __init__(self, settings: Settings, environment: dict[str, str], standby: Popen[bytes] | None = None) -> None:
        self.session = Session(settings, environment, standby, watching=True)
        self.session.listeners.append(self)
        self.settings = settings
        self.state = self.session.state
        self.lock = self.session.lock
        self.history = self.session.history
        self.paused = False
        self._held: list[Request] = []  # until the pause ends
        self._files: set[str] = set()
        self._deleted: set[str] = set()
        self._searched_folders: set[str] = set()
        self._ledgers: dict[Key, Ledger] = {}
        self._unsteady: dict[Key, set[str]] = {}
        self._excused: set[str] = set()  # unsteady dependencies that the user has been told of
        self._running: Ledger | None = None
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
            keys = [(path, suite.name) for path, suite in self.session.roster if suite.name in suites]
        fresh = Request(path="", reuse="valid" if items else "none", fresh_items=items, fresh_judge=fresh_judge)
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

    def _submit(self, requests: list[Request]) -> None:
        for request in requests:
            for suite in self.session.roster.states(request.path, request.suite):
                suite.stale = True
        if self.paused or self._stopping:
            self._held += requests
            self.state.trigger = requests[-1].trigger if requests else self.state.trigger
            self.session.announce()
        elif requests:
            self.session.enqueue(requests, first=True)

    def _after_edit(self, key: Key, trigger: str) -> Request:
        if self.settings.cache:
            return Request(
                path=key[0], suite=key[1], reuse="any" if self.settings.rescore else "valid", trigger=trigger
            )
        return Request(path=key[0], suite=key[1], fresh_judge=True, trigger=trigger)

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
            self._after_edit((path, None), "") if path in self._deleted else first_request(path, self.settings)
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
        clashing = {path for path, suite in self.session.roster if path != but and suite.error_cause == "name_clash"}
        self._submit([self._after_edit((path, None), "another suite's name changed") for path in sorted(clashing)])

    def _update_watches(self) -> None:
        ledgers = [*self._ledgers.values(), *([self._running] if self._running else [])]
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
        if environment == self.session.standbys.environment:
            return False
        self.session.restart_standbys(environment)
        return True

    def _check(self, paths: set[str] | None, *, written_by: Key | None = None) -> None:
        now, requests = self._now(), []
        for key, ledger in self._current_ledgers().items():
            concerned = {each for each in ledger.concerned_by(paths) if not is_our_output(each)}
            if self._running is not None:  # what the running suite writes is looked at when it has ended
                concerned = {each for each in concerned if not self._running.may_be_own_work(each)}
            changes = ledger.changes(concerned, now)
            ledger.accept(changes, now)
            if not changes or (written_by is not None and key in self._prompted_by_writes):
                continue
            if written_by is not None:
                self._prompted_by_writes.add(key)
            if any(each.startswith("packages:") for each in changes):
                self.session.restart_standbys(self.session.standbys.environment)
            requests.append(self._after_edit(key, summarise(changes)))
        self._submit(requests)

    def _current_ledgers(self) -> dict[Key, Ledger]:
        """A running suite's ledger stands in for that of its last run, and comes last."""
        ledgers, turn = dict(self._ledgers), self.session.turn
        if turn and self._running and not turn.superseded:
            ledgers.pop(_key(turn), None)
            ledgers[_key(turn)] = self._running
        return ledgers

    def _now(self) -> Signatures:
        return Signatures(self.session.standbys.environment)

    def turn_began(self, turn: Turn) -> None:
        self._running = Ledger(self.session.root)
        now, own_file = self._now(), f"file:{turn.request.path}"
        self._running.add({own_file: now.of(own_file)})

    def file_loaded(self, turn: Turn, names_changed: bool) -> None:
        if names_changed:
            path = turn.request.path
            names = self.session.roster.names(path)
            self._ledgers = {key: each for key, each in self._ledgers.items() if key[0] != path or key[1] in names}
            self._retry_name_clashes(but=path)

    def observed(self, turn: Turn, event: Observed) -> None:
        if self._running is not None:
            self._running.add(event.dependencies, event.written)
            self._update_watches()
            # A save between the suite's read and now was reported to nobody.
            self._check({split(each)[1] for each in event.dependencies})

    def turn_ended(self, turn: Turn) -> None:
        ledger, self._running = self._running, None
        path, name = key = _key(turn)
        if ledger is None or path not in self._files:
            return
        now = self._now()
        if not (turn.reported or turn.superseded or turn.suite) and turn.standby.preloaded.warm_up.modules:
            self.session.restart_standbys(self.session.standbys.environment)  # its early imports may be out of date
        if not turn.reported:  # it may not have told all that it reads
            for (other_path, other_name), before in self._ledgers.items():
                if other_path == path and name in (None, other_name):
                    ledger.add({each: now.of(each) for each in before.signatures})
        if name is None:
            self._ledgers = {other: each for other, each in self._ledgers.items() if other[0] != path}
        elif name not in self.session.roster.names(path):
            return
        self._ledgers.pop((path, None), None)
        self._ledgers[key] = ledger
        ledger.accept(filter(ledger.is_own_work, list(ledger.signatures)), now)
        changed = self._weigh_doubtful_changes(key, ledger, now)
        self._update_watches()
        self._check(ledger.written | changed, written_by=key)

    def _weigh_doubtful_changes(self, key: Key, ledger: Ledger, now: Signatures) -> set[str]:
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

    def round_ended(self, ran: list[SuiteState]) -> None:
        self._prompted_by_writes.clear()


def _key(turn: Turn) -> Key:
    return turn.request.path, turn.name
