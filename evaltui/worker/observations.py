"""Tells the parent, and other processes in the project, what this worker's suite reads and writes."""

from __future__ import annotations

import glob
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import closing

import msgspec

from evaltui import __version__
from evaltui.core import secrets
from evaltui.core.gc import gc_paused
from evaltui.core.locations import display_path
from evaltui.observe import unseen
from evaltui.observe.observer import Observer
from evaltui.observe.outline import FORMAT, Statement, outline
from evaltui.observe.project import OutlinedModule, Project, module_names
from evaltui.observe.project_files import fixed_part, output_files, stamp_at
from evaltui.observe.proof import Proof
from evaltui.observe.signatures import Dependency, hash_of
from evaltui.results.events import Event
from evaltui.results.records import SuitePlan
from evaltui.store.outputs import REPORT, WRITING, OutputStore
from evaltui.suites.suite import Suite
from evaltui.worker.protocol import Job, Observed, UnseenReads, Warned

_WORTH_CACHING_BYTES = 2000  # a smaller module is outlined faster than it is looked up and saved


@gc_paused()
def outline_modules(sources: dict[str, bytes], store: OutputStore) -> list[OutlinedModule]:
    def outline_cached(path: str, source: bytes) -> list[Statement]:
        if len(source) < _WORTH_CACHING_BYTES or secrets.holds_secret(source):
            return outline(source)
        key = f"{__version__} {FORMAT} {sys.version_info.minor} {hash_of(source)}"
        if stored := store.outline(path, key):
            return msgspec.convert(pickle.loads(stored), list[Statement])
        statements = outline(source)
        store.save_outline(path, key, pickle.dumps(msgspec.to_builtins(statements)))
        return statements

    names = module_names()
    return [OutlinedModule(path, names.get(path, ""), outline_cached(path, source)) for path, source in sources.items()]


class Observations:
    def __init__(self, job: Job, observer: Observer, send: Callable[[Event], None]) -> None:
        self._observer, self._send = observer, send
        self.declared: tuple[str, ...] = ()  # by `depends_on`, as absolute paths and globs
        self.named: tuple[str, ...] = ()  # the folders and globs that the target's code names
        self._http_target = False
        self._project: Project | None = None
        self.begin(job)
        observer.on_write, observer.on_start_process = self._announce_write, self.send

    def begin(self, job: Job) -> None:
        """Start on a job, of whose dependencies the parent knows nothing yet."""
        self._job, self._pid = job, os.getpid()
        self.store = OutputStore(job.root, lambda message: self._send(Warned(message)))
        self._sent_dependencies = 0
        self._sent_writes: set[str] = set()
        self._sent_unseen = UnseenReads()

    def outline_project(self) -> Project | None:
        """Outline the modules that have loaded. None if they are nested too deeply, and then nothing is reused."""
        with self._observer.pause(), closing(OutputStore(self._job.root, lambda _: None)) as store:  # forks follow
            try:
                self._project = Project(outline_modules(self._observer.sources, store))
            except RecursionError:
                return None
        return self._project

    def add_declared(self, suite: Suite) -> None:
        if self._project is not None:
            self._add_scorers_files(self._project)
        folder = os.path.dirname(self._job.request.path)
        self._http_target = type(suite.target).__name__ == "HttpTarget"  # importing the class would cost time
        self.declared = tuple(os.path.abspath(os.path.join(folder, pattern)) for pattern in suite.depends_on)
        for pattern in suite.depends_on:
            if not any(glob.iglob(pattern, root_dir=folder, recursive=True, include_hidden=True)):
                relative_to = display_path(folder + os.sep) or "./"
                self._send(Warned(f'depends_on "{pattern}" matches no file. It is relative to {relative_to}'))
        for path in self.declared:
            if fixed_part(path) == path and not os.path.isdir(path):
                self._observer.read_for_target(Dependency("named", path))

    def add_named(self, proof: Proof) -> None:
        """Depend on the files that the target's code names, since a C library or a child process may read them."""
        paths = {path for path in unseen.named_paths(proof.target_units()) if self._observer.path_of(path)}
        files = set(filter(os.path.isfile, paths))
        for path in files - self._observer.sources.keys():
            if not self._observer.is_temporary(path):
                self._observer.read_for_target(Dependency("named", path))
        self.named = tuple(sorted(path for path in paths - files if path.startswith(self._job.root + os.sep)))
        self._observer.uses_native_code |= unseen.has_native_code(proof.target_packages())

    def _add_scorers_files(self, project: Project) -> None:
        """Rerun for any file that the code names, if it imports a compiled package that a scorer may read it with."""
        packages = {name for module in project.modules.values() for name in module.imported_packages()}
        if unseen.has_native_code(packages - sys.stdlib_module_names - {"evaltui"}):
            for path in filter(os.path.isfile, unseen.named_paths(project.units)):
                if self._observer.path_of(path) and not self._observer.is_temporary(path):
                    self._observer.note(Dependency("named", path))

    def own_files(self, plan: SuitePlan) -> set[str]:
        """Return the files that evaltui itself writes for this suite."""
        paths = [*output_files(self._job.settings, self._job.root), plan.label_file]
        return {os.path.abspath(os.path.join(self._job.root, path)) for path in paths if path}

    @property
    def unseen(self) -> UnseenReads:
        observer = self._observer
        ports = tuple(sorted(observer.local_ports.copy()))
        return UnseenReads(
            self.declared,
            self.named,
            ports,
            observer.started_subprocess,
            observer.uses_native_code,
            self._http_target and bool(ports),
        )

    def send(self) -> None:
        observer = self._observer
        if not (self._job.watching or self._job.has_company) or os.getpid() != self._pid:
            return
        is_news = len(observer.signatures) > self._sent_dependencies or len(observer.written) > len(self._sent_writes)
        if is_news or self.unseen != self._sent_unseen:
            dependencies, written = list(observer.signatures.copy().items()), observer.written.copy()
            new, self._sent_unseen = dependencies[self._sent_dependencies :], self.unseen
            self._send(Observed(new, tuple(written - self._sent_writes), self._sent_unseen))
            self._sent_dependencies, self._sent_writes = len(dependencies), written

    def _announce_write(self, path: str) -> None:
        """Mark a file in the store before it is written, so that no watcher takes the write for an edit."""
        if os.getpid() == self._pid and not self._observer.is_temporary(path) and not self._job.settings.dry_run:
            self.store.note_written({path: WRITING})

    def save(self) -> None:
        """Store which files the suite read, and how it left those that it wrote."""
        observer, job = self._observer, self._job
        if job.settings.dry_run:
            return
        with observer.pause():
            written = (path for path in observer.written.copy() if not observer.is_temporary(path))
            self.store.note_written({path: str(stamp_at(path)) for path in written})
            self.store.note_written(dict.fromkeys(output_files(job.settings, job.root), REPORT))
            self.store.note_read(path for kind, path in observer.signatures.copy() if kind in ("file", "named"))
