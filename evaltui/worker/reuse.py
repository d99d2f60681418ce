"""Saves a target's outputs as they come, and gives back those that are certainly still right."""

from __future__ import annotations

import marshal
import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import fields
from importlib import import_module
from operator import attrgetter
from typing import Any, NoReturn

from evaltui.core import secrets
from evaltui.core.errors import EvaltuiError
from evaltui.core.gc import gc_paused
from evaltui.core.lazy import lazy
from evaltui.observe import pickling
from evaltui.observe.constants import Constants
from evaltui.observe.observer import Observer, in_scorer
from evaltui.observe.project import Global, Project
from evaltui.observe.project_files import FOLDER_STAMP, stamp_at
from evaltui.observe.proof import Proof
from evaltui.observe.signatures import Dependency, hash_of
from evaltui.runner.answers import Answer
from evaltui.suites.case import Case
from evaltui.suites.planning import PlannedCase, RunnableSuite
from evaltui.targets.recording import declared
from evaltui.worker.observations import Observations
from evaltui.worker.protocol import Job
from evaltui.worker.provenance import Changes, Provenance, change_in_code
from evaltui.worker.unsaved_outputs import UnsavedOutputs

_WORTH_SAVING_AT_ONCE_MS = 5
_FOR_SCORERS = ("ground_truth", "context", "expected_trajectory", "request_context", "output")
_KNOWN_FIELDS = {*_FOR_SCORERS, "id", "metadata", "where", "input", "inputs", "turns", "messages"}
_FOR_THE_TARGET = [field.name for field in fields(Case) if field.name not in _KNOWN_FIELDS]
_for_the_target = attrgetter(*_FOR_THE_TARGET)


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
        self._job, self._runnable, self._observer = job, runnable, observer
        self._observations, self._store, self._start_over = observations, observations.store, start_over
        self._key = f"{runnable.plan.path}::{runnable.plan.name}"
        self._lock = threading.RLock()
        self._unsaved = UnsavedOutputs()
        self._stored: dict[str, bytes] = {}
        self._batch: int | None = None
        self._saved_provenance: object = None
        self._oldest_ns = observer.started_ns  # when the oldest output that may be scored was made
        self._has_reused = False
        self._state: dict[Global, str | None] | None = None  # the target's globals, before its first call
        self._constants: Constants | None = None
        self._environment: dict[str, str] = {}
        self._keeps_state = False
        self._obstacle: str | None = None
        self.note: str | None = None  # why the target is called again
        self.outside_changed_at = 0.0  # when a file last changed that a local server may read
        pickler = pickling.CanonicalPickler()
        self._target_gets_case = "case" in runnable.extras or runnable.suite.user is not None
        self._received = [self._hash_received(case, pickler) for case in runnable.suite.cases]  # by position
        self._cases_are_code = pickler.met_users_code
        self._late_modules = 0  # how many the proof covers
        self._latest_proof = Proof(project, observer, runnable.suite.built_at, cases_are_code=self._cases_are_code)
        observations.add_named(self._proof())
        self._changes = Changes(job, observer, observations, observations.own_files(runnable.plan))
        self._choose_outputs()
        observer.on_scorer_access = self._scorer_accessed
        pickling.Placeholder.on_use = self._placeholder_used

    @lazy
    def _cases(self) -> str:
        return hash_of(ascii([*self._received, self._runnable.plan.repeat, len(self._runnable.cases)]).encode())

    def _proof(self) -> Proof:
        """Return the proof for the modules that are loaded by now."""
        count = len(self._observer.late_modules)
        if count != self._late_modules and (project := self._observations.outline_project()):
            built_at = self._runnable.suite.built_at
            self._latest_proof = Proof(project, self._observer, built_at, cases_are_code=self._cases_are_code)
        self._late_modules = count
        return self._latest_proof

    def _choose_outputs(self) -> None:
        request, settings, plan = self._job.request, self._job.settings, self._runnable.plan
        batches = [(batch.id, Provenance.decode(batch.provenance)) for batch in self._store.batches(self._key)]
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
                (batch, provenance)
                for batch, provenance in batches
                if provenance and provenance.started_ns >= self._job.watching_since_ns
            ]
        wanted = {f"{case_id}/{trial}" for case_id in plan.case_ids for trial in range(plan.repeat)}
        resuming = settings.resume and request.trigger is None
        for batch, provenance in batches:
            if request.reuse == "any":
                self._restore(provenance)
            elif doubt := self._doubt(provenance):
                self.note = self.note or f"target called again: {doubt}"
                continue
            outputs = self._store.outputs(batch, set_aside_too=resuming or request.reuse == "any")
            if provenance and provenance.cases and request.reuse == "valid":  # all of them or none
                outputs = outputs if wanted <= outputs.keys() and not self._stored else {}
            if provenance and not wanted.isdisjoint(outputs.keys() - self._stored.keys()):
                self._adopt(provenance)
            self._stored = outputs | self._stored
            if wanted <= self._stored.keys():
                self.note = None
                return

    def _doubt(self, provenance: Provenance | None) -> str | None:
        """Say why a batch's outputs may not be those of a run made now."""
        if provenance is None:
            return "its outputs were stored by another version of evaltui"
        if self._job.request.rescore_obstacle:
            return provenance.obstacle or self._job.request.rescore_obstacle
        if provenance.prices != self._prices():
            return "the prices changed"
        if provenance.estimated_times and self._runnable.has_time_bound:
            return "its times were estimated, and now they have a bound"
        if provenance.cases and provenance.cases != self._cases:
            return "the cases changed, and one call can affect the next"
        if (
            doubt := self._changes.in_dependencies(provenance)
            or provenance.obstacle
            or self._changes.in_project(provenance)
        ):
            return doubt
        if provenance.late_modules and (doubt := self._proof().obstacle() or self._restore(provenance)):
            return doubt
        proof = self._proof()
        doubt = proof.obstacle() or change_in_code(provenance.code, proof.code())
        if not doubt and (of_cases := proof.obstacle(of_cases=True)):  # plain data can only hold a shared list or dict
            return of_cases if provenance.cases or not _are_plain(self._runnable.suite.cases) else None
        return doubt

    def _restore(self, provenance: Provenance | None) -> str | None:
        """Import and declare what the calls did, since scorers look there for tools whose calls they cannot see."""
        self._observer.paused = False
        try:
            for name in provenance.late_modules if provenance else ():
                import_module(name)
        except (Exception, SystemExit):
            return f"{name} cannot be imported"
        finally:
            self._observer.paused = True
        if provenance and self._job.request.reuse == "any":
            declared.update(provenance.marked)
        return None

    def _adopt(self, provenance: Provenance) -> None:
        """Depend on what a batch's calls did, since a reused call reads nothing."""
        observer = self._observer
        for dependency, _ in provenance.dependencies:
            observer.note(dependency)
        declared.update(provenance.marked)
        observer.local_ports.update(provenance.unseen.local_ports)
        observer.started_subprocess |= provenance.unseen.child_process
        observer.uses_native_code |= provenance.unseen.native_code
        self._oldest_ns = min(self._oldest_ns, provenance.started_ns)

    def _scorer_accessed(self, action: str, file_read: str | None) -> None:
        """Give up on reuse, unless the scorer only reads a file that is older than every output."""
        stamp = stamp_at(file_read) if file_read and file_read not in self._observer.written else None
        is_old = stamp is not None and stamp != FOLDER_STAMP and stamp[0] < self._oldest_ns
        if not is_old and (in_scorer() or self._state is None):  # else it may be a thread of the target's
            self._obstacle = self._obstacle or f"a scorer {action}"
            self._check_reuse()

    def _placeholder_used(self) -> NoReturn:
        self._obstacle = "a scorer uses a part of the output that cannot be stored"
        self._check_reuse()
        raise EvaltuiError(f"{self._obstacle}. Run without --rescore.")

    def _check_reuse(self) -> None:
        if self._has_reused and (self._obstacle or self._keeps_state) and self._job.request.reuse == "valid":
            with self._lock:
                self._start_over(self._obstacle or "one call can affect the next")

    def _prices(self) -> str:
        return hash_of(ascii(self._job.settings.prices).encode())

    def _hash_received(self, case: Case, pickler: pickling.CanonicalPickler) -> str | None:
        """Hash what the target gets of a case. None if that cannot be compared with an earlier one."""
        if type(case.input) is str and not (self._target_gets_case or any(_for_the_target(case))):
            return hash_of(case.input.encode(errors="surrogatepass"))
        others = [(name, value) for name in _FOR_THE_TARGET if (value := getattr(case, name))]
        received: Any = list(case.questions) if case.input is None or others else [case.input]
        if self._target_gets_case:
            received = (received, case.id, dict(case.metadata), tuple(getattr(case, name) for name in _FOR_SCORERS))
        try:
            return pickler.hash((received, others) if others else received)
        except Exception:
            return None

    def recall(self, planned: PlannedCase, trial: int) -> tuple[list[Answer], str] | None:
        rescoring = self._job.request.reuse == "any"
        if self._stored and (stored := self._stored.pop(f"{planned.id}/{trial}", None)):
            try:
                received, rows, logs = pickling.load(stored)
            except Exception:  # its class has changed, or is gone
                received, rows, logs = None, [], ""
                self.note = self.note or f"target called again: the stored output of {planned.id} cannot be read back"
            answers = [Answer(*row) for row in rows]
            in_time = all((answer.duration_ms or 0) <= self._runnable.plan.timeout * 1000 for answer in answers)
            if received is not None and received == self._received[planned.position] and (in_time or rescoring):
                self._has_reused = True
                return answers, logs
        if rescoring:
            raise EvaltuiError("no output is stored for this case. Run once without --rescore.")
        if self._state is None:
            with self._lock, self._observer.pause():
                if self._state is None:
                    self._environment = dict(os.environ)
                    self._constants = Constants(self._proof().project, self._proof().constants)
                    self._state = {found: pickling.state_of(found.value) for found in self._proof().state}
        return None

    def keep(self, planned: PlannedCase, trial: int, answers: list[Answer], logs: str) -> None:
        if self._constants and (name := self._constants.changed_class()):
            self._obstacle = self._obstacle or f"a call changes {name}"
        received = self._received[planned.position]
        if received is None:
            return self._cannot_store(planned.id, "its input cannot be pickled")
        is_text = type(planned.case.input) is str and "case" not in self._runnable.extras
        if not is_text and received != self._hash_received(planned.case, pickling.CanonicalPickler()):
            return self._cannot_store(planned.id, "the target changes its input")
        try:
            self._unsaved.add(planned.id, trial, received, answers, logs)
        except Exception as error:
            return self._cannot_store(planned.id, secrets.redact(str(error))[:200] or type(error).__name__)
        if (answers[-1].duration_ms or 0) >= _WORTH_SAVING_AT_ONCE_MS:
            with self._observer.pause():
                self.flush()

    def _cannot_store(self, case_id: str, cause: str) -> None:
        self.note = self.note or f"the output of {case_id} cannot be stored, so it is never reused ({cause})"

    def flush(self) -> None:
        with self._lock:
            outputs, with_keys = self._unsaved.take()
            if with_keys:
                self._cannot_store(min(with_keys), "it holds an API key")
            if not outputs:
                return
            if self._batch is None:  # also now, in case the run is killed
                self._compare_state()
            observer = self._observer
            unseen = self._observations.unseen
            progress = len(observer.target_reads), len(declared), self._obstacle, self._unsaved.has_replays, unseen
            provenance = self._provenance().encode() if progress != self._saved_provenance else None
            self._saved_provenance = progress
            self._batch = self._batch or self._store.begin_batch(self._key, provenance or b"")
            if self._batch is not None:
                self._store.add(self._batch, provenance, outputs)

    def finish(self) -> None:
        with self._lock:
            self.flush()
            if self._state is not None:
                self._compare_state()
            if self._batch is not None:
                provenance = self._provenance()
                if provenance.unseen.may_read_any_file or provenance.unseen.declared or provenance.unseen.named:
                    provenance.files = self._changes.checksums()
                self._store.add(self._batch, provenance.encode(), [])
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
        if self._constants and (name := self._constants.changed()):
            self._obstacle = self._obstacle or f"a call changes {name}"
        if dict(os.environ) != self._environment:
            self._obstacle = self._obstacle or "a call sets an environment variable"

    def _provenance(self) -> Provenance:
        observer, proof, unseen = self._observer, self._proof(), self._observations.unseen
        if unseen.child_process or unseen.http_target:  # which may run any part of a module that is not an eval's
            for name, path in observer.sources.copy():
                imports = proof.project.outside_imports(proof.project.modules.get(name, ()))
                if not any(imported.partition(".")[0] == "evaltui" for imported in imports):
                    observer.read_for_target(Dependency("code", path))
        # A file that the suite only names and then writes, such as a log, is no input.
        reads = (observer.target_reads.copy() | proof.load_reads()) - {
            ("named", path) for path in observer.written.copy()
        }
        return Provenance(
            started_ns=observer.started_ns,
            code=list(proof.code()),
            dependencies=[(name, observer.signatures[name]) for name in sorted(reads)],
            prices=self._prices(),
            unseen=unseen,
            late_modules=observer.late_modules.copy(),
            marked=sorted(declared.copy()),
            cases=self._cases if self._keeps_state else None,
            obstacle=self._obstacle,
            estimated_times=self._unsaved.has_replays and not self._runnable.has_time_bound,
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
