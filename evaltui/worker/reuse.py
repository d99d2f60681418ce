"""Saves a target's outputs as they come, and gives back those that are certainly still right."""

from __future__ import annotations

import marshal
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from evaltui.core import secrets
from evaltui.core.errors import EvaltuiError
from evaltui.core.gc import gc_paused
from evaltui.observe import pickling
from evaltui.observe.observer import Observer, in_scorer
from evaltui.observe.project import Global, Project
from evaltui.observe.project_files import FOLDER_STAMP, stamp_at
from evaltui.observe.proof import Proof
from evaltui.observe.signatures import Dependency, hash_of
from evaltui.runner.answers import Answer
from evaltui.suites.case import Case
from evaltui.suites.planning import PlannedCase, RunnableSuite
from evaltui.targets.recording import declared
from evaltui.worker.basis import Basis, Changes, change_in_code
from evaltui.worker.observations import Observations, outline_modules
from evaltui.worker.protocol import Job

_WORTH_SAVING_AT_ONCE_MS = 5
_FOR_SCORERS = ("ground_truth", "context", "expected_trajectory", "request_context", "output")
_KNOWN_FIELDS = {*_FOR_SCORERS, "id", "metadata", "where", "input", "inputs", "turns", "messages"}
_FOR_THE_TARGET = [field.name for field in fields(Case) if field.name not in _KNOWN_FIELDS]


class Reuse:
    """The runner's `Outputs`. Make it, and call `flush` and `finish`, while the observer is paused.

    It calls `start_over`, with the cause, if outputs that it has given back turn out to be unproven.
    """

    @gc_paused()
    def __init__(
        self,
        job: Job,
        runnable: RunnableSuite,
        project: Project,
        observer: Observer,
        observations: Observations,
        start_over: Callable[[str], NoReturn],
    ) -> None:
        self._job, self._runnable, self._project, self._observer = job, runnable, project, observer
        self._observations, self._store, self._start_over = observations, observations.store, start_over
        self._key = f"{runnable.plan.path}::{runnable.plan.name}"
        self._lock = threading.RLock()
        self._unsaved: deque[tuple[str, bytes]] = deque()
        self._stored: dict[str, bytes] = {}
        self._batch: int | None = None
        self._saved_basis: object = None
        self._oldest_ns = observer.started_ns  # when the oldest output that may be scored was made
        self._has_reused = False
        self._state: dict[Global, str | None] | None = None  # the target's globals, before its first call
        self._environment: dict[str, str] = {}
        self._keeps_state = False
        self._has_replays = False
        self._obstacle: str | None = None
        self.note: str | None = None  # why the target is called again
        self.outside_changed_at = 0.0  # when a file last changed that a local server may read
        pickler = pickling.CanonicalPickler()
        received = {id(case): self._hash_received(case, pickler) for case in runnable.suite.cases}
        self._received = {planned.id: received[id(planned.case)] for planned in runnable.cases}
        self._cases = hash_of(ascii([*received.values(), runnable.plan.repeat, len(runnable.cases)]).encode())
        self._cases_are_code = pickler.met_users_code
        self._proofs: dict[int, Proof] = {}
        observations.add_named(self._proof())
        self._changes = Changes(job, observer, observations, observations.own_files(runnable.plan))
        self._choose_outputs()
        observer.on_scorer_access = self._scorer_accessed

    def _proof(self) -> Proof:
        """Return the proof for the modules that are loaded by now."""
        late = sorted(self._observer.late_modules.copy())
        if len(late) not in self._proofs:
            project = self._project
            with suppress(OSError, SyntaxError, ValueError, RecursionError):  # their signatures then differ too
                modules = outline_modules({path: Path(path).read_bytes() for path in late}, self._store) if late else []
                project = Project([*project.modules.values(), *modules]) if modules else project
            built_at = self._runnable.suite.built_at
            self._proofs[len(late)] = Proof(project, self._observer, built_at, cases_are_code=self._cases_are_code)
        return self._proofs[len(late)]

    def _choose_outputs(self) -> None:
        request, settings, plan = self._job.request, self._job.settings, self._runnable.plan
        batches = [(batch.id, Basis.decode(batch.basis)) for batch in self._store.batches(self._key)]
        if batches and (request.reuse == "none" or request.fresh_items):
            everything = request.reuse == "none" and len(plan.case_ids) == len(self._runnable.suite.cases)
            self._store.set_aside(self._key, None if everything else request.fresh_items or plan.case_ids)
        if request.reuse == "valid" and (
            latest := self._changes.latest_unexplained(batches[0][1] if batches else None)
        ):
            self.outside_changed_at = latest[1] / 1e9
        if request.reuse == "none" or settings.record or settings.replay or self._runnable.suite.fixture:
            return
        if request.reuse == "valid" and not settings.resume:  # a remote model may have changed since
            batches = [
                (batch, basis) for batch, basis in batches if basis and basis.started_ns >= self._job.watching_since_ns
            ]
        wanted = {f"{case_id}/{trial}" for case_id in plan.case_ids for trial in range(plan.repeat)}
        resuming = settings.resume and request.trigger is None
        for batch, basis in batches:
            if request.reuse == "any":
                self._restore(basis)
            elif doubt := self._doubt(basis):
                self.note = self.note or f"target called again: {doubt}"
                continue
            outputs = self._store.outputs(batch, set_aside_too=resuming or request.reuse == "any")
            if basis and basis.cases and request.reuse == "valid":  # all of them or none
                outputs = outputs if wanted <= outputs.keys() and not self._stored else {}
            if basis and not wanted.isdisjoint(outputs.keys() - self._stored.keys()):
                self._adopt(basis)
            self._stored = outputs | self._stored
            if wanted <= self._stored.keys():
                self.note = None
                return

    def _doubt(self, basis: Basis | None) -> str | None:
        """Say why a batch's outputs may not be those of a run made now."""
        if basis is None:
            return "its outputs were stored by another version of evaltui"
        if self._job.request.rescore_obstacle:
            return basis.obstacle or self._job.request.rescore_obstacle
        if basis.prices != self._prices():
            return "the prices changed"
        if basis.estimated_times and self._runnable.has_time_bound:
            return "its times were estimated, and now they have a bound"
        if basis.cases not in (None, self._cases):
            return "the cases changed, and one call can affect the next"
        if doubt := self._changes.in_dependencies(basis) or basis.obstacle or self._changes.in_project(basis):
            return doubt
        if basis.late_modules and (doubt := self._proof().obstacle() or self._restore(basis)):
            return doubt
        proof = self._proof()
        doubt = change_in_code(basis.code, proof.code()) or proof.obstacle()
        if not doubt and (of_cases := proof.obstacle(of_cases=True)):  # plain data can only hold a shared list or dict
            return of_cases if basis.cases or not _are_plain(self._runnable.suite.cases) else None
        return doubt

    def _restore(self, basis: Basis | None) -> str | None:
        """Import and declare what the calls did, since scorers look there for tools whose calls they cannot see."""
        self._observer.paused = False
        try:
            for name in basis.late_modules if basis else ():
                import_module(name)
        except (Exception, SystemExit):
            return f"{name} cannot be imported"
        finally:
            self._observer.paused = True
        if basis and self._job.request.reuse == "any":
            declared.update(basis.marked)
        return None

    def _adopt(self, basis: Basis) -> None:
        """Depend on what a batch's calls did, since a reused call reads nothing."""
        observer = self._observer
        for dependency, _ in basis.dependencies:
            observer.note(dependency)
        declared.update(basis.marked)
        observer.local_ports.update(basis.unseen.local_ports)
        observer.started_subprocess |= basis.unseen.child_process
        observer.uses_native_code |= basis.unseen.native_code
        self._oldest_ns = min(self._oldest_ns, basis.started_ns)

    def _scorer_accessed(self, action: str, file_read: str | None) -> None:
        """Give up on reuse, unless the scorer only reads a file that is older than every output."""
        stamp = stamp_at(file_read) if file_read and file_read not in self._observer.written else None
        is_old = stamp is not None and stamp != FOLDER_STAMP and stamp[0] < self._oldest_ns
        if not is_old and (in_scorer() or self._state is None):  # else it may be a thread of the target's
            self._obstacle = self._obstacle or f"a scorer {action}"
            self._check_reuse()

    def _check_reuse(self) -> None:
        if self._has_reused and (self._obstacle or self._keeps_state) and self._job.request.reuse == "valid":
            with self._lock:
                self._start_over(self._obstacle or "one call can affect the next")

    def _prices(self) -> str:
        return hash_of(ascii(self._job.settings.prices).encode())

    def _hash_received(self, case: Case, pickler: pickling.CanonicalPickler) -> str | None:
        """Hash what the target gets of a case. None if that cannot be compared with an earlier one."""
        others = [(name, value) for name in _FOR_THE_TARGET if (value := getattr(case, name))]
        received: Any = list(case.questions) if case.input is None or others else [case.input]
        if "case" in self._runnable.extras or self._runnable.suite.user is not None:
            received = (received, case.id, dict(case.metadata), tuple(getattr(case, name) for name in _FOR_SCORERS))
        elif type(case.input) is str and not others:
            return hash_of(case.input.encode(errors="surrogatepass"))
        try:
            return pickler.hash((received, others) if others else received)
        except Exception:
            return None

    def recall(self, planned: PlannedCase, trial: int) -> tuple[list[Answer], str] | None:
        rescoring = self._job.request.reuse == "any"
        if stored := self._stored.pop(f"{planned.id}/{trial}", None):
            try:
                received, rows, logs = pickling.load(stored)
            except Exception:  # its class has changed, or is gone
                received, rows, logs = None, [], ""
                self.note = self.note or f"target called again: the stored output of {planned.id} cannot be read back"
            answers = [Answer(*row) for row in rows]
            in_time = all((answer.duration_ms or 0) <= self._runnable.plan.timeout * 1000 for answer in answers)
            if received is not None and received == self._received[planned.id] and (in_time or rescoring):
                self._has_reused = True
                return answers, logs
        if rescoring:
            raise EvaltuiError("no output is stored for this case. Run once without --rescore.")
        if self._state is None:
            with self._lock, self._observer.pause():
                if self._state is None:
                    self._environment = dict(os.environ)
                    self._state = {found: pickling.state_of(found.value) for found in self._proof().state}
        return None

    def keep(self, planned: PlannedCase, trial: int, answers: list[Answer], logs: str) -> None:
        received, stored = self._received[planned.id], b""
        obstacle = "its input cannot be pickled" if received is None else None
        is_text = type(planned.case.input) is str and "case" not in self._runnable.extras
        if not is_text and received != self._hash_received(planned.case, pickling.CanonicalPickler()):
            obstacle = "the target changes its input"
        try:
            stored = pickling.dump((received, [answer.as_row() for answer in answers], logs), self._proofs[0].state)
        except Exception as error:
            obstacle = secrets.redact(str(error))[:200] or type(error).__name__
        # The hash is left out of the search, since it is the one long word in most outputs, and costs most of the time.
        if not obstacle and secrets.holds_secret(stored.replace((received or "").encode(), b"", 1)):
            obstacle = "it holds an API key"
        if obstacle:
            self.note = self.note or f"the output of {planned.id} cannot be stored, so it is never reused ({obstacle})"
            return
        if any(span.replayed for answer in answers for span in answer.trace.spans):
            self._has_replays = True
        self._unsaved.append((f"{planned.id}/{trial}", stored))
        if (answers[-1].duration_ms or 0) >= _WORTH_SAVING_AT_ONCE_MS:
            with self._observer.pause():
                self.flush()

    def flush(self) -> None:
        with self._lock:
            outputs = [self._unsaved.popleft() for _ in range(len(self._unsaved))]
            if not outputs:
                return
            if self._batch is None:  # also now, in case the run is killed
                self._compare_state()
            observer = self._observer
            unseen = self._observations.unseen
            progress = len(observer.target_reads), len(declared), self._obstacle, self._has_replays, unseen
            basis = self._basis().encode() if progress != self._saved_basis else None
            self._saved_basis = progress
            self._batch = self._batch or self._store.begin_batch(self._key, basis or b"")
            if self._batch is not None:
                self._store.add(self._batch, basis, outputs)

    def finish(self) -> None:
        with self._lock:
            self.flush()
            if self._state is not None:
                self._compare_state()
            if self._batch is not None:
                basis = self._basis()
                if basis.unseen.may_read_any_file or basis.unseen.declared or basis.unseen.named:
                    basis.files = self._changes.checksums()
                self._store.add(self._batch, basis.encode(), [])
                self._store.prune(self._key)
            self._check_reuse()

    def _compare_state(self) -> None:
        """Find out whether one call can affect the next, through the target's globals or the environment."""
        assert self._state is not None
        for found in self._proof().state:
            now = pickling.state_of(found.value)
            before = self._state.setdefault(found, now)
            is_library_object = pickling.is_library_object(found.value)
            if is_library_object and before == pickling.state_of(None):
                continue  # a client that is made on first use
            in_order = self._runnable.concurrency == 1  # which may be so because a library's object remembers
            self._keeps_state |= now is None or now != before or (is_library_object and in_order)
        if dict(os.environ) != self._environment:
            self._obstacle = self._obstacle or "a call sets an environment variable"

    def _basis(self) -> Basis:
        observer, proof, unseen = self._observer, self._proof(), self._observations.unseen
        if unseen.child_process or unseen.http_target:  # which may run any part of a module that is not an eval's
            for module in proof.project.modules.values():
                if "evaltui" not in module.imported_packages():
                    observer.read_for_target(Dependency("code", module.path))
        # A file that the suite only names and then writes, such as a log, is no input.
        reads = (observer.target_reads.copy() | proof.load_reads()) - {
            ("named", path) for path in observer.written.copy()
        }
        return Basis(
            started_ns=observer.started_ns,
            code=list(proof.code()),
            dependencies=[(name, observer.signatures[name]) for name in sorted(reads)],
            prices=self._prices(),
            unseen=unseen,
            late_modules=list(observer.late_modules.copy().values()),
            marked=sorted(declared.copy()),
            cases=self._cases if self._keeps_state else None,
            obstacle=self._obstacle,
            estimated_times=self._has_replays and not self._runnable.has_time_bound,
        )


def _are_plain(cases: Iterable[Case]) -> bool:
    """Whether the cases hold only built-in data, and so no code that a scorer could run."""
    try:
        for case in cases:
            marshal.dumps([dict(case.metadata), *(getattr(case, name) for name in _FOR_SCORERS)])
            marshal.dumps([(*turn.gates, *turn.scorers) for turn in case.turns or ()])
    except ValueError:
        return False
    return True
