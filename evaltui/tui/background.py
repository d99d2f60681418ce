"""Computes slow figures on a thread, so that a key press never waits for one.

Textual's thread workers would do the same, but the process could not exit until their jobs had ended.
"""

import threading
from collections.abc import Callable, Hashable
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class Background:
    """Runs jobs in order on one daemon thread, and calls `done` there after each, with any exception that it raised."""

    def __init__(self, done: Callable[[Exception | None], None]) -> None:
        self._done = done
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._submitted = self._finished = 0

    @property
    def idle(self) -> bool:
        return self._submitted == self._finished

    def submit(self, job: Callable[[], None]) -> None:
        self._submitted += 1
        self._jobs.put(job)
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name="evaltui-figures", daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._jobs.put(None)

    def _serve(self) -> None:
        while job := self._jobs.get():
            try:
                job()
                self._done(None)
            except Exception as error:
                self._done(error)
            self._finished += 1


class BackgroundCache:
    """Caches the results of background jobs. A slot keeps only its latest result, so memory stays flat over reruns."""

    def __init__(self, background: Background) -> None:
        self._background = background
        self._inputs: dict[Hashable, object] = {}
        self._results: dict[Hashable, tuple[object, Any]] = {}

    def get(self, slot: Hashable, inputs: object, work: Callable[[], T], *, or_last: bool = False) -> T | None:
        """The result of `work` for these inputs, or None until it is ready. `or_last` allows an earlier result."""
        result = self._results.get(slot)
        if slot not in self._inputs or self._inputs[slot] != inputs:
            self._inputs[slot] = inputs

            def job() -> None:
                if self._inputs[slot] == inputs:
                    self._results[slot] = inputs, work()

            self._background.submit(job)
        return result[1] if result is not None and (or_last or result[0] == inputs) else None
