"""Saves a target's outputs as they come, and gives back those that are still right."""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Collection, Iterable
from typing import Any

import msgspec

from evaltui import __version__
from evaltui.core import secrets
from evaltui.core.errors import EvaltuiError
from evaltui.core.gc import gc_paused
from evaltui.core.locations import Site
from evaltui.observe import pickling
from evaltui.observe.observer import Observer
from evaltui.observe.outline import FORMAT, Statement, outline
from evaltui.observe.project import Project
from evaltui.observe.reach import Reach
from evaltui.observe.shared_state import SharedState, state_name
from evaltui.observe.signatures import describe_change, hash_of, signature, split
from evaltui.runner.answers import Answer
from evaltui.store.outputs import Generation, OutputStore
from evaltui.suites.planning import PlannedCase, RunnableSuite
from evaltui.worker.protocol import Job

_WORTH_SAVING_AT_ONCE_MS = 5
_WORTH_CACHING_BYTES = 2000  # a smaller module is outlined faster than it is looked up and saved
_UNSTEADY = "changed during the run"
_SHARED = "seen by a scorer"  # which may be what changed it, so taking that scorer away matters too


@gc_paused()
def outline_project(observer: Observer, store: OutputStore) -> Project:
    def outline_cached(path: str, source: bytes) -> list[Statement]:
        if len(source) < _WORTH_CACHING_BYTES:
            return outline(source)
        key = f"{__version__} {FORMAT} {sys.version_info.minor} {hash_of(source)}"
        if stored := store.outline(path, key):
            return msgspec.json.decode(stored, type=list[Statement])
        statements = outline(source)
        for statement in statements:  # a key written in code looks like a dotted name
            statement.strings = {text for text in statement.strings if not secrets.holds_secret(text.encode())}
        store.save_outline(path, key, msgspec.json.encode(statements))
        return statements

    def note_source(path: str, source: bytes) -> None:
        observer.signatures.setdefault(f"file:{path}", hash_of(source))

    return Project(observer.sources, outline_cached, note_source)


class Reuse:
    """The runner's `Outputs`. Make it, and call `flush` and `finish`, while the observer is paused."""

    @gc_paused()
    def __init__(
        self,
        job: Job,
        runnable: RunnableSuite,
        project: Project,
        all_built_at: Iterable[Site],
        observer: Observer,
        store: OutputStore,
    ) -> None:
        self._job, self._runnable, self._observer, self._store = job, runnable, observer, store
        self._lock = threading.RLock()
        self._unsaved: deque[tuple[str, bytes]] = deque()
        self._saved_dependencies: set[str] = set()
        self._stored: dict[str, bytes] = {}
        self._state_checked = False
        self.note: str | None = None  # why the target is called again
        self._reach = reach = Reach(project, observer, runnable.suite.built_at, all_built_at)
        definitions: set[tuple[str, str]] = set()
        self._received = {planned.id: self._hash_received(planned, definitions) for planned in runnable.cases}
        received = list(self._received.values())
        if len(runnable.cases) < len(runnable.suite.cases):  # the kept code must not depend on the selection
            received = [self._hash_received(PlannedCase("", 0, case, []), definitions) for case in runnable.suite.cases]
        for module_name, name in definitions:
            reach.keep_definition(module_name, name)
        self._cases = hash_of(ascii(received).encode())
        self._depend_on_load_reads()
        observer.reaches_target = reach.scorer_read_matters
        self._shared_state = SharedState(reach)
        self._seen_by_scorers = {state_name(*key) for key in reach.names_used_by_scorers()}
        self._generation = self._choose_generation()
        observer.on_lookup = self._looked_up

    def _depend_on_load_reads(self) -> None:
        reads = set(self._observer.load_reads)
        self._observer.target_reads.update(read.dependency for read in reads if self._reach.load_read_matters(read))

    def _looked_up(self, path: str, name: str) -> None:
        """The target took a name from a module. If that was subtracted, its files count as a whole from here on."""
        with self._lock:
            files = self._reach.keep_lookup(path, name)
            for file in files & self._observer.sources.keys():
                self._observer.runs_for_target(file, self._observer.sources[file])
            if files:
                self._depend_on_load_reads()

    def _choose_generation(self) -> int | None:
        job, plan = self._job, self._runnable.plan
        suite_key, fresh = f"{plan.path}::{plan.name}", job.request.fresh_items
        partial = len(plan.case_ids) < len(self._runnable.suite.cases)
        latest = self._store.latest(suite_key) if job.request.reuse != "none" or partial else None
        if job.request.reuse == "any":
            self._stored = self._store.outputs(latest.id) if latest else {}
            return None  # nothing is called, and these outputs must not pass for today's target's
        change = self._what_changed(latest) if latest else None
        if latest is None or change is not None:
            self.note = f"target called again: {change}" if change and job.request.reuse == "valid" else None
            return self._store.replace(suite_key, self._reach.code())
        for dependency, _ in latest.dependencies:  # a reused call reads nothing
            if split(dependency)[0] != "state":
                self._observer.read_for_target(dependency)
        self._stored = self._store.outputs(latest.id)
        self._forget(latest.id, set(plan.case_ids if job.request.reuse == "none" else fresh))
        return latest.id

    def _forget(self, generation: int, case_ids: Collection[str]) -> None:
        keys = [key for key in self._stored if key.rpartition("/")[0] in case_ids] if case_ids else []
        for key in keys:
            del self._stored[key]
        if keys:
            self._store.forget(generation, keys)

    def _what_changed(self, latest: Generation) -> str | None:
        states = []
        for dependency, before in latest.dependencies:
            if split(dependency)[0] == "state":
                states.append((dependency, before))
            elif (now := signature(dependency, self._observer.environment)) != before:
                return describe_change(dependency, before, now)
        if change := self._reach.explain(latest.code):
            return change
        for dependency, before in states:
            if before == _SHARED or dependency in self._seen_by_scorers:
                return f"it changes {split(dependency)[1]}, which a scorer can see"
            if before not in ("", self._cases):
                return f"the cases changed, and one can affect the next through {split(dependency)[1]}"
        return None

    def _hash_received(self, planned: PlannedCase, definitions: set[tuple[str, str]]) -> str | None:
        """None for a case that cannot be compared with an earlier one."""
        case = planned.case
        received: Any = [*case.questions, *(case.history or ())]
        if "case" in self._runnable.extras:
            fields = (case.ground_truth, case.context, case.expected_trajectory, case.request_context, case.output)
            received = (received, case.id, dict(case.metadata), fields)
        elif type(case.input) is str and not case.history:
            return hash_of(case.input.encode(errors="surrogatepass"))
        try:
            return hash_of(pickling.canonical(received, definitions))
        except Exception:
            return None

    def recall(self, planned: PlannedCase, trial: int) -> tuple[list[Answer], str] | None:
        stored = self._stored.pop(f"{planned.id}/{trial}", None)
        rescoring = self._job.request.reuse == "any"
        if stored is None and not rescoring:
            return None
        try:
            received, rows, logs = pickling.load(stored) if stored else (None, [], "")
        except Exception:  # its class has changed, or is gone
            received, rows, logs = None, [], ""
            self.note = self.note or f"target called again: the stored output of {planned.id} cannot be read back"
        answers = [Answer(*row) for row in rows]
        in_time = all((answer.duration_ms or 0) <= self._runnable.plan.timeout * 1000 for answer in answers)
        if received is not None and received == self._received[planned.id] and (in_time or rescoring):
            return answers, logs
        if rescoring:
            raise EvaltuiError("no output is stored for this case. Run once without --rescore.")
        return None

    def keep(self, planned: PlannedCase, trial: int, answers: list[Answer], logs: str) -> None:
        received, stored = self._received[planned.id], b""
        obstacle = "its input cannot be pickled" if received is None else None
        try:
            stored = pickling.dump((received, [answer.as_row() for answer in answers], logs), self._reach)
        except Exception as error:
            obstacle = secrets.redact(str(error))[:200] or type(error).__name__
        if obstacle := obstacle or (secrets.holds_secret(stored) and "it holds an API key") or None:
            self.note = self.note or f"the output of {planned.id} cannot be stored, so it is never reused ({obstacle})"
            return
        self._unsaved.append((f"{planned.id}/{trial}", stored))
        if (answers[-1].duration_ms or 0) >= _WORTH_SAVING_AT_ONCE_MS:
            with self._observer.pause():
                self.flush()

    def flush(self, extra: Iterable[tuple[str, str]] = ()) -> None:
        with self._lock:
            outputs = [self._unsaved.popleft() for _ in range(len(self._unsaved))]
            observer = self._observer
            new = observer.target_reads.copy() - self._saved_dependencies
            self._saved_dependencies |= new
            # A file that the suite only tests for and then writes, such as a log, is not an input.
            logs = {f"touched:{path}" for path in observer.written.copy()}
            dependencies = [(name, observer.signatures[name]) for name in new - logs] + list(extra)
            if outputs and not self._state_checked:  # also now, in case the run is killed
                self._state_checked = True
                dependencies += self._changed_state()
            if self._generation is not None and (outputs or dependencies):
                self._store.add(self._generation, dependencies, outputs)

    def finish(self) -> None:
        unsteady = self._observer.target_reads.intersection(self._observer.changed_since_read(("file", "touched")))
        self._state_checked = True
        self.flush([*((name, _UNSTEADY) for name in unsteady), *self._changed_state()])

    def _changed_state(self) -> list[tuple[str, str]]:
        """State that builds up ties the outputs to this very list of cases."""
        return [
            (name, _SHARED if name in self._seen_by_scorers else self._cases if builds_up else "")
            for name, builds_up in self._shared_state.changed().items()
        ]
