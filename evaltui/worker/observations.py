"""Tells the parent, and other processes in the project, what this worker's suite reads and writes."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import cache
from itertools import product

from evaltui import __version__
from evaltui.core import secrets
from evaltui.core.gc import gc_paused
from evaltui.core.lazy import lazy_pattern
from evaltui.core.locations import display_path, is_installed
from evaltui.observe.native_code import compiled_packages, is_engine_loaded
from evaltui.observe.observer import Observer
from evaltui.observe.project import Project, globals_of
from evaltui.observe.project_files import fixed_part, output_files, stamp_at
from evaltui.observe.proof import OBSERVED_PACKAGES, Proof
from evaltui.observe.signatures import Dependency, hash_of, signature
from evaltui.observe.statements import FORMAT, Statement, split_module
from evaltui.results.events import Event
from evaltui.results.plan_records import SuitePlan
from evaltui.store.outputs import REPORT, WRITING, OutputStore
from evaltui.suites.suite import Suite
from evaltui.worker.protocol import Job, Observed, UnseenReads, Warned

_WORTH_CACHING_BYTES = 2000  # a smaller module is outlined faster than it is looked up and saved
_PATH_IN_TEXT = lazy_pattern(r"[\w.*~/-]*\w[./][\w.*/-]*[\w*]")


def warm_up() -> None:
    """Fill the caches that each run needs, in a process that has time to spare."""
    compiled_packages()
    for folder in sys.path:
        if is_installed(folder + os.sep):
            signature(Dependency("packages", folder), {})


class Observations:
    def __init__(self, job: Job, observer: Observer, send: Callable[[Event], None]) -> None:
        self._observer, self._send = observer, send
        self.declared: tuple[str, ...] = ()  # by `depends_on`, as absolute paths and globs
        self.named: tuple[str, ...] = ()  # the folders and globs that the target's code names
        self._http_target = False
        self._split: dict[tuple[str, str], list[Statement]] = {}  # by module and file
        self._unsaved: dict[tuple[str, str], str] = {}  # the key under which to store each of them that is new
        self.begin(job)
        observer.on_write, observer.on_start_process = self._announce_write, self.send

    def begin(self, job: Job) -> None:
        """Start on a job, of whose dependencies the parent knows nothing yet."""
        self._job, self._pid = job, os.getpid()
        self.store = OutputStore(job.root, lambda message: self._send(Warned(message)))
        self._sent_dependencies = 0
        self._sent_writes: set[str] = set()
        self._sent_unseen = UnseenReads()
        self._own_files = set(output_files(job.settings, job.root))
        self._created: set[str] = set()
        self.activity: FileActivity | None = None
        if job.followed_folders is not None:
            with self._observer.pause():
                from evaltui.worker.file_activity import FileActivity

                self.activity = FileActivity(self._observer, self.store, job.followed_folders)

    @gc_paused()
    def outline_project(self) -> Project | None:
        """Split the modules that have loaded by now. None if they are nested too deeply, and then nothing is reused."""
        modules: dict[str, list[Statement]] = {}
        store = OutputStore(self._job.root, lambda _: None)  # its own, as forks follow
        with self._observer.pause(), closing(store), suppress(RecursionError, SyntaxError):
            for (name, path), source in self._observer.sources.copy().items():
                if (name, path) not in self._split:
                    self._split[name, path] = self._split_or_recall(path, name, source, store)
                modules.setdefault(name, []).extend(self._split[name, path])
            return Project(modules)
        return None

    def _split_or_recall(self, path: str, module: str, source: bytes, store: OutputStore) -> list[Statement]:
        if len(source) < _WORTH_CACHING_BYTES:
            return split_module(path, module, source)
        key = f"{__version__} {FORMAT} {sys.version_info.minor} {module} {hash_of(source)}"
        stored = store.outline(path, key)
        if not stored:
            self._unsaved[module, path] = key
        statements: list[Statement] = pickle.loads(stored) if stored else split_module(path, module, source)
        return statements

    def add_declared(self, suite: Suite) -> None:
        folder = os.path.dirname(self._job.request.path)
        self._http_target = type(suite.target).__name__ == "HttpTarget"  # importing the class would cost time
        self.declared = tuple(os.path.abspath(os.path.join(folder, pattern)) for pattern in suite.depends_on)
        for pattern in suite.depends_on:
            import glob

            if not any(glob.iglob(pattern, root_dir=folder, recursive=True, include_hidden=True)):
                relative_to = display_path(folder + os.sep) or "./"
                self._send(Warned(f'depends_on "{pattern}" matches no file. It is relative to {relative_to}'))
        for path in self.declared:
            if fixed_part(path) == path and not os.path.isdir(path):
                self._observer.read_for_target(Dependency("named", path))

    def add_named(self, proof: Proof) -> None:
        """Depend on the files that the code names, since a C library or a child process may read them."""
        observer, project = self._observer, proof.project
        named = set(self._paths_named(proof.statements)) - {path for _, path in observer.sources}
        files = set(filter(os.path.isfile, named))
        for path in files:
            observer.read_for_target(Dependency("named", path))
        self.named = tuple(sorted(path for path in named - files if path.startswith(self._job.root + os.sep)))
        packages = {name.partition(".")[0] for name in project.outside_imports()} - OBSERVED_PACKAGES
        if packages and (compiled := packages & compiled_packages()):
            observer.uses_native_code |= any(
                name.partition(".")[0] in compiled for name in project.outside_names(proof.statements)
            )
            for path in filter(os.path.isfile, self._paths_named(set(project.statements) - proof.statements)):
                observer.note(Dependency("named", path))  # a scorer may read it with one of them

    def _paths_named(self, statements: Iterable[Statement]) -> Iterator[str]:
        """Yield the files, folders and globs that statements name, from their module's folder or the project's."""
        listing = cache(lambda folder: {"", ".", "..", *os.listdir(folder)})
        for statement in statements:
            texts = {
                part for text in statement.texts for part in (*_PATH_IN_TEXT.findall(text), *text.splitlines()[:1])
            }
            texts.update(str(found.value) for found in globals_of(statement) if isinstance(found.value, os.PathLike))
            for text, folder in product(texts, {os.getcwd(), os.path.dirname(statement.path)}):
                first = text.replace(os.sep, "/").partition("/")[0]
                if text and (first in listing(folder) or "*." in first) and "\0" not in text:
                    path = self._observer.path_of(os.path.join(folder, text))
                    # A folder that holds the code itself says nothing about the data.
                    is_data = path and not statement.path.startswith(path.rstrip(os.sep) + os.sep)
                    if path and is_data and os.path.exists(fixed_part(path)) and not self._observer.is_temporary(path):
                        yield path

    def own_files(self, plan: SuitePlan) -> set[str]:
        """Return the files that evaltui itself writes for this suite."""
        if plan.label_file:
            self._own_files.add(os.path.abspath(os.path.join(self._job.root, plan.label_file)))
        return self._own_files

    @property
    def unseen(self) -> UnseenReads:
        observer = self._observer
        if is_engine_loaded() or (self.activity and self.activity.has_opened_unseen(self._own_files)):
            observer.uses_native_code = True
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
        if not (self._job.watching or self._job.in_parallel) or os.getpid() != self._pid:
            return
        is_news = len(observer.signatures) > self._sent_dependencies or len(observer.written) > len(self._sent_writes)
        if is_news or self.unseen != self._sent_unseen:
            dependencies, written = list(observer.signatures.copy().items()), observer.written.copy()
            new, self._sent_unseen = dependencies[self._sent_dependencies :], self.unseen
            self._send(Observed(new, tuple(written - self._sent_writes), self._sent_unseen))
            self._sent_dependencies, self._sent_writes = len(dependencies), written

    def send_writers(self) -> None:
        """Report who has changed which files so far, if the system tells."""
        if self.activity and any(changes := self.activity.changes()):
            self._send(Observed([], (), self.unseen, *changes))

    def _announce_write(self, path: str) -> None:
        """Mark a file in the store before it is written, so that no watcher takes the write for an edit."""
        if os.getpid() == self._pid and not self._observer.is_temporary(path) and not self._job.settings.dry_run:
            self.store.note_written({path: WRITING})
            if not os.path.lexists(path):
                self._created.add(path)
            if self._job.watching and self._job.in_parallel:  # another suite's run may end before the next report
                self.send()

    def save(self) -> None:
        """Store which files the suite read, how it left those that it wrote, and the statements of its modules."""
        observer, job = self._observer, self._job
        if job.settings.dry_run:
            return
        with observer.pause():
            written = (path for path in observer.written.copy() if not observer.is_temporary(path))
            stamps = {path: str(stamp_at(path)) for path in written}
            self.send_writers()  # after the stamps, so that an edit is either reported or leaves another stamp
            self.store.note_written(stamps)
            self.store.note_made_by_run(path for path in self._created.copy() if ("file", path) in observer.signatures)
            self.store.note_written(dict.fromkeys(output_files(job.settings, job.root), REPORT))
            self.store.note_read(path for kind, path in observer.signatures.copy() if kind in ("file", "named"))
            for module, statements in self._split.copy().items():
                if (key := self._unsaved.get(module)) and not secrets.holds_secret(observer.sources[module]):
                    self.store.save_outline(module[1], key, pickle.dumps(statements))
