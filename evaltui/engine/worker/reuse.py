"""Saves a target's outputs as they come, and gives back those that are still right."""

from __future__ import annotations

import io
import pickle
import threading
from collections.abc import Collection, Iterable
from types import FunctionType
from typing import Any

import msgspec

from evaltui import __version__
from evaltui.base import secrets
from evaltui.base.errors import EvaltuiError
from evaltui.base.locations import Site
from evaltui.dependencies.observer import Observer
from evaltui.dependencies.outline import Statement, outline
from evaltui.dependencies.project import Project
from evaltui.dependencies.reach import Reach
from evaltui.dependencies.shared_state import SharedState, state_name
from evaltui.dependencies.signatures import describe_change, hash_of, signature, split
from evaltui.engine.answers import Answer
from evaltui.engine.job import Job
from evaltui.store.outputs import Generation, OutputStore
from evaltui.suites.planning import PlannedCase, Prepared

_WORTH_SAVING_AT_ONCE_MS = 5
_WORTH_CACHING_BYTES = 2000  # a smaller module is outlined faster than it is looked up and saved
_UNSTEADY = "changed during the run"


def outline_project(observer: Observer, store: OutputStore) -> Project:
    def outline_cached(path: str, source: bytes) -> list[Statement]:
        if len(source) < _WORTH_CACHING_BYTES:
            return outline(source)
        key = f"{__version__} {hash_of(source)}"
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


class _Pickler(pickle.Pickler):
    """Notes the classes and functions that a value needs."""

    def __init__(self, file: io.BytesIO, definitions: set[tuple[str, str]]) -> None:
        super().__init__(file, protocol=5)
        self.fast = True  # no memo, so that equal values give equal bytes
        self._definitions = definitions

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType):
            self._definitions.add((value.__module__, value.__qualname__.partition(".")[0]))
        return NotImplemented


class Reuse:
    """The runner's `Outputs`. Make it, and call `flush` and `finish`, while the observer is paused."""

    def __init__(
        self,
        job: Job,
        prepared: Prepared,
        project: Project,
        all_built_at: Iterable[Site],
        observer: Observer,
        store: OutputStore,
    ) -> None:
        self._job, self._prepared, self._observer, self._store = job, prepared, observer, store
        self._lock = threading.Lock()
        self._unsaved: list[tuple[str, bytes]] = []
        self._saved_dependencies: set[str] = set()
        self._stored: dict[str, bytes] = {}
        self._state_checked = False
        self.note: str | None = None  # why the target is called again
        self._reach = reach = Reach(project, observer, prepared.suite.built_at, all_built_at)
        definitions: set[tuple[str, str]] = set()
        self._received = {planned.id: self._hash_received(planned, definitions) for planned in prepared.cases}
        if len(prepared.cases) < len(prepared.suite.cases):
            for case in prepared.suite.cases:  # the kept code must not depend on the selection
                self._hash_received(PlannedCase("", 0, case, []), definitions)
        for module_name, name in definitions:
            reach.keep_definition(module_name, name)
        observer.target_reads.update(read.dependency for read in observer.load_reads if reach.load_read_matters(read))
        observer.reaches_target = reach.scorer_read_matters
        self._shared_state = SharedState(reach)
        self._generation = self._choose_generation()

    def _choose_generation(self) -> int | None:
        job, plan = self._job, self._prepared.plan
        suite_key, fresh = f"{plan.path}::{plan.name}", job.request.fresh_items
        partial = len(plan.case_ids) < len(self._prepared.suite.cases)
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
        changed_state = set()
        for dependency, before in latest.dependencies:
            if split(dependency)[0] == "state":
                changed_state.add(dependency)
            elif (now := signature(dependency, self._observer.environment)) != before:
                return describe_change(dependency, before, now)
        if change := self._reach.explain(latest.code):
            return change
        if changed_state and (
            shared := changed_state.intersection(state_name(*key) for key in self._reach.names_used_by_scorers())
        ):
            return f"it changes {split(min(shared))[1]}, which a scorer can see"
        return None

    def _hash_received(self, planned: PlannedCase, definitions: set[tuple[str, str]]) -> str | None:
        """None for a case that cannot be compared with an earlier one."""
        case = planned.case
        received: Any = list(case.questions)
        if "case" in self._prepared.extras:
            fields = (case.ground_truth, case.context, case.expected_trajectory, case.request_context, case.output)
            received = (received, case.id, dict(case.metadata), fields)
        elif type(case.input) is str:
            return hash_of(case.input.encode(errors="surrogatepass"))
        buffer = io.BytesIO()
        try:
            _Pickler(buffer, definitions).dump(received)
        except Exception:
            return None
        return hash_of(buffer.getvalue())

    def recall(self, planned: PlannedCase, trial: int) -> tuple[list[Answer], str] | None:
        stored = self._stored.pop(f"{planned.id}/{trial}", None)
        rescoring = self._job.request.reuse == "any"
        try:
            received, rows, logs = pickle.loads(stored) if stored else (None, [], "")
        except Exception:  # its class has changed, or is gone
            received, rows, logs = None, [], ""
        answers = [Answer(*row) for row in rows]
        in_time = all((answer.duration_ms or 0) <= self._prepared.plan.timeout * 1000 for answer in answers)
        if received is not None and received == self._received[planned.id] and (in_time or rescoring):
            return answers, logs
        if rescoring:
            raise EvaltuiError("no output is stored for this case. Run once without --rescore.")
        return None

    def keep(self, planned: PlannedCase, trial: int, answers: list[Answer], logs: str) -> None:
        received = self._received[planned.id]
        try:
            stored = pickle.dumps((received, [tuple(answer) for answer in answers], logs), protocol=5)
        except Exception:
            received = None
        if received is None or secrets.holds_secret(stored):
            self.note = self.note or f"the input or output of {planned.id} cannot be stored, so it is never reused"
            return
        with self._lock:
            self._unsaved.append((f"{planned.id}/{trial}", stored))
        if (answers[-1].duration_ms or 0) >= _WORTH_SAVING_AT_ONCE_MS:
            with self._observer.pause():
                self.flush()

    def flush(self, extra: Iterable[tuple[str, str]] = ()) -> None:
        with self._lock:
            outputs, self._unsaved = self._unsaved, []
            observer = self._observer
            new = observer.target_reads.copy() - self._saved_dependencies
            self._saved_dependencies |= new
            # A file that the suite only tests for and then writes, such as a log, is not an input.
            logs = {f"touched:{path}" for path in observer.written.copy()}
            dependencies = [(name, observer.signatures[name]) for name in new - logs] + list(extra)
            if outputs and not self._state_checked:  # also now, in case the run is killed
                self._state_checked = True
                dependencies += [(name, "") for name in self._shared_state.changed()]
            if self._generation is not None and (outputs or dependencies):
                self._store.add(self._generation, dependencies, outputs)

    def finish(self) -> None:
        unsteady = self._observer.target_reads.intersection(self._observer.changed_since_read(("file", "touched")))
        changed_state = self._shared_state.changed()
        self._state_checked = True
        self.flush([*((name, _UNSTEADY) for name in unsteady), *((name, "") for name in changed_state)])
