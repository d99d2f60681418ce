"""Keeps worker processes ready, so that a run does not wait for imports."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress

from evaltui.results.events import Event
from evaltui.session.launch import Connection, launch
from evaltui.session.worker_handle import WorkerHandle
from evaltui.worker.protocol import LIBRARIES, PreloadCommand, PreloadPlan

_MAX_DEDICATED = 3
Key = tuple[str, ...]


class WorkerPool:
    """One server for any suite, and a few that have imported the libraries of particular ones."""

    def __init__(
        self, environment: dict[str, str], deliver: Callable[[WorkerHandle, Event], None], first: Connection | None
    ) -> None:
        self.environment = environment
        self._deliver = deliver
        self._libraries: tuple[str, ...] = ()
        self._plans: dict[str, PreloadPlan] = {}  # by suite file, the latest last
        self._latest_plan = PreloadPlan()
        self._unforkable: set[Key] = set()  # their servers do one job each, so they save no imports
        self._preloads_barred: set[str] = set()  # suite files that must start with nothing imported ahead
        self._servers: dict[Key, WorkerHandle] = {(): WorkerHandle(first, deliver)} if first else {}
        self._spares: dict[Key, WorkerHandle] = {}  # forked ahead of their job

    def take(self, path: str, *, is_last: bool = False) -> WorkerHandle | None:
        """A worker for a suite file. None while its server is still starting, which ends with a `Ready` event.

        If no other file is expected (`is_last`), the server itself does the job, which saves a fork.
        """
        if path in self._preloads_barred:
            return WorkerHandle(launch(self.environment), self._deliver)
        plan = self._plans.get(path) or self._plan_of_similar_file(path)
        server = self._servers.get(_key(plan))
        if not self._deserves_server(plan) if server is None else server.gone:
            plan = PreloadPlan()
        self._latest_plan = plan
        if (spare := self._spares.pop(_key(plan), None)) and not spare.gone:
            return spare
        if (server := self._servers.get(_key(plan))) and server.gone and server.is_busy:
            return self._servers.pop(_key(plan))  # so that its crash is reported
        server = self._server_for(plan)
        if is_last and not server.forks:
            return self._servers.pop(_key(plan))
        if server.is_busy:
            return None
        if server.can_fork:
            return server.fork()
        self._unforkable.add(_key(plan))
        return self._servers.pop(_key(plan))

    def learn(self, path: str, plan: PreloadPlan) -> None:
        """Note what a suite file imported, for its next run."""
        self._plans.pop(path, None)
        self._plans[path] = plan
        self._libraries = tuple(sorted({*self._libraries, *plan.libraries}))

    def preload_less(self, path: str, worker: WorkerHandle) -> None:
        """Importing ahead changed how a file loads. Leave out its own libraries, and if that was done, everything."""
        self._plans[path] = PreloadPlan()
        if not worker.preloaded.plan.modules:
            self._preloads_barred.add(path)

    def prepare(self) -> None:
        """Have a server and a forked worker ready for the last few plans, and for any other suite."""
        self._libraries = LIBRARIES
        plans = [plan for path, plan in self._plans.items() if plan.modules and path not in self._preloads_barred]
        dedicated = list({_key(plan): plan for plan in plans}.values())[-_MAX_DEDICATED:]
        wanted = {_key(plan): plan for plan in (*dedicated, PreloadPlan())}
        for key in self._servers.keys() - wanted.keys():
            self._drop(key)
        for plan in wanted.values():
            self._add_spare(plan)

    def prepare_next(self) -> None:
        """While one job runs, fork a worker like it for the next. For requests that come one by one."""
        if (server := self._servers.get(_key(self._latest_plan))) and server.can_fork:
            self._add_spare(self._latest_plan)

    def _add_spare(self, plan: PreloadPlan) -> None:
        key = _key(plan)
        if (last := self._servers.get(key)) and last.gone and last.is_busy:
            return  # it died as it started, and another would too
        server = self._server_for(plan)
        if not server.is_busy and server.can_fork and key not in self._spares:
            self._spares[key] = server.fork(idle=True)

    def restart(self, environment: dict[str, str]) -> None:
        """Drop every server, since what they have imported is out of date. Workers that have a job finish it."""
        self.environment = environment
        for key in list(self._servers):
            self._drop(key)

    def close(self) -> None:
        servers = list(self._servers.values())
        self.restart(self.environment)
        for server in servers:
            server.kill()

    def _plan_of_similar_file(self, path: str) -> PreloadPlan:
        """Guess the plan of a file that has never loaded, from a neighbour that imports nothing that it does not."""
        neighbours = [other for other in self._plans if os.path.dirname(other) == os.path.dirname(path)]
        for other in reversed(neighbours[-_MAX_DEDICATED:]):
            with suppress(OSError):
                if self._plans[other].modules and _imported_by(other) <= _imported_by(path):
                    return self._plans[other]
        return PreloadPlan()

    def _deserves_server(self, plan: PreloadPlan) -> bool:
        """Whether several files import the same libraries, so that importing them once is likely to save time."""
        key = _key(plan)
        has_room = len(self._servers.keys() - {()}) < _MAX_DEDICATED
        if not (key and has_room and self._unforkable.isdisjoint([(), key])):
            return False
        return sum(_key(other) == key for other in self._plans.values()) > 1

    def _server_for(self, plan: PreloadPlan) -> WorkerHandle:
        key = _key(plan)
        if (server := self._servers.get(key)) is None or server.gone:
            server = self._servers[key] = WorkerHandle(launch(self.environment), self._deliver)
        command = PreloadCommand(self._libraries, plan if plan.modules else PreloadPlan())
        if command != server.preloaded:
            server.preload(command)
            if spare := self._spares.pop(key, None):
                spare.kill()
        return server

    def _drop(self, key: Key) -> None:
        self._servers.pop(key).retire()
        if spare := self._spares.pop(key, None):
            spare.kill()


def _imported_by(path: str) -> set[bytes]:
    with open(path, "rb") as file:
        return set(re.findall(rb"(?m)^(?:from|import) +([\w.]+)", file.read()))


def _key(plan: PreloadPlan) -> Key:
    if not plan.modules:
        return ()
    return (*sorted({name.partition(".")[0] for name in plan.modules}), "/", *plan.imports)
