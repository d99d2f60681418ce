"""Works out slow figures on a thread, so that a key press never waits for one."""

import threading
from collections.abc import Callable, Hashable
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class Background:
    """One thread for all. `done` is called on it, with the exception if the work raised one."""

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


class Answers:
    """Each slot holds the answer to its latest question only, so that memory stays flat over many reruns."""

    def __init__(self, background: Background) -> None:
        self._background = background
        self._asked: dict[Hashable, object] = {}
        self._answers: dict[Hashable, tuple[object, Any]] = {}

    def get(self, slot: Hashable, question: object, work: Callable[[], T], *, or_last: bool = False) -> T | None:
        """None until the answer is in. With `or_last`, the answer to an earlier question stands in."""
        answer = self._answers.get(slot)
        if slot not in self._asked or self._asked[slot] != question:
            self._asked[slot] = question

            def job() -> None:
                if self._asked[slot] == question:
                    self._answers[slot] = question, work()

            self._background.submit(job)
        return answer[1] if answer is not None and (or_last or answer[0] == question) else None
