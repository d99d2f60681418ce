"""Keeps what each suite depends on, from the reports of the workers that run it."""

from collections.abc import Callable, Collection

from msgspec.structs import replace

from evaltui.observe.signatures import Dependency, Signatures
from evaltui.session.active_job import ActiveJob
from evaltui.watch.dependency_set import DependencySet
from evaltui.worker.protocol import Observed

_MAX_PORTS = 50
Key = tuple[str, str | None]  # a file, and its suite once that is known


def key_of(job: ActiveJob) -> Key:
    return job.request.path, job.name


class SuiteRuns:
    def __init__(self, root: str, signatures_now: Callable[[], Signatures]) -> None:
        self._root, self._now = root, signatures_now
        self.last: dict[Key, DependencySet] = {}
        self.running: dict[ActiveJob, DependencySet] = {}
        self.unsettled: dict[ActiveJob, DependencySet] = {}  # the running ones whose result is still open

    def current(self, suite_files: Collection[str]) -> dict[Key, DependencySet]:
        """Return what each suite depends on. A running suite stands in for its last run, and comes last."""
        runs = dict(self.last)
        for job, running in self.running.items():
            if not job.superseded and job.request.path in suite_files:  # a worker may outlast its deleted file
                runs.pop(key_of(job), None)
                runs[key_of(job)] = running
        return runs

    def folders(self) -> set[str]:
        return {folder for run in (*self.last.values(), *self.running.values()) for folder in run.folders}

    def forget(self, path: str, keep: Collection[str] = ()) -> None:
        """Forget a file's suites, apart from those with the names to keep."""
        self.last = {key: run for key, run in self.last.items() if key[0] != path or key[1] in keep}

    def begin(self, job: ActiveJob) -> DependencySet:
        run = DependencySet(self._root)
        for other in self.running.values():
            run.writers.begin_beside(other.writers)
        self.running[job] = self.unsettled[job] = run
        run.may_start_process = any(last.unseen.child_process for last in self._of_same_suite(job))
        of_file = [last for (path, _), last in self.last.items() if path == job.request.path]
        run.may_use_native_code = any(last.unseen.native_code or last.may_use_native_code for last in of_file)
        run.is_first_load = not of_file
        own_file = Dependency("file", job.request.path)
        run.add([(own_file, self._now()[own_file])])
        return run

    def add(self, job: ActiveJob, event: Observed) -> DependencySet:
        run = self.running[job]
        run.add(event.dependencies)
        run.written.update(event.written)
        run.written_from_python.update(event.written)
        if event.own_changes or event.foreign_changes:
            run.writers.own, run.writers.foreign = event.own_changes, event.foreign_changes
        if job.suite is None:
            run.read_on_load.update(path for (kind, path), _ in event.dependencies if kind == "file")
        last = self.last.get(key_of(job), run).unseen
        # A replayed request connects to nothing, so the servers of the last run still count.
        ports = {*event.unseen.local_ports, *(last.local_ports if job.request.reuse != "none" else ())}
        run.unseen = replace(event.unseen, local_ports=tuple(ports)[-_MAX_PORTS:])
        return run

    def share_writes(self, job: ActiveJob) -> None:
        """Count what a job wrote as its suite's own, also for the runs that it replaces or that replace it."""
        for run in self._of_same_suite(job):
            run.written.update(self.running[job].written)

    def _of_same_suite(self, job: ActiveJob) -> list[DependencySet]:
        runs = [*self.last.items(), *((key_of(other), run) for other, run in self.running.items())]
        name = job.name or job.request.suite
        return [run for key, run in runs if key[0] == job.request.path and (key[1] == name or None in (key[1], name))]

    def keep(self, job: ActiveJob, run: DependencySet, suite_names: Collection[str]) -> None:
        """Make an ended job's run the last one of its suite, or of the whole file if no suite has loaded."""
        path, name = key_of(job)
        now = self._now()
        if not job.reported:  # it may not have told all that it reads and writes
            for (other_path, other_name), before in self.last.items():
                if other_path == path and name in (None, other_name):
                    run.add((dependency, now[dependency]) for dependency in before.signatures)
                    run.written.update(before.written)
        if name is None:
            self.forget(path)
        elif name not in suite_names:
            return
        self.last.pop((path, None), None)
        self.last[path, name] = run
