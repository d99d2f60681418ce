"""Gives `run_evals` its caps and its `record` or `replay` file, which a session would otherwise keep."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypedDict

from evaltui.core.errors import UsageError
from evaltui.core.settings import Settings
from evaltui.llm.limiter import CallLimiter, SharedLimits
from evaltui.replay.record_file import RecordFile
from evaltui.replay.record_writer import RecordWriter
from evaltui.replay.replayer import Replayer
from evaltui.replay.validity import digest_of_files
from evaltui.results.suite_state import SuiteState
from evaltui.store.judge_cache import JudgeCache
from evaltui.suites.planning import RunnableSuite
from evaltui.suites.time_bounds import depends_on_time


class CallOptions(TypedDict, total=False):
    """These do what the flags of the same names do."""

    record: str | os.PathLike[str] | None
    replay: str | os.PathLike[str] | None
    max_calls: int | None
    max_cost: float | None


class InProcessCalls:
    """What the variants of one `run_evals` call share."""

    def __init__(self, path: str, options: CallOptions) -> None:
        for name in ("max_calls", "max_cost"):
            cap = options.get(name)
            if cap is not None and not (isinstance(cap, int | float) and 0 <= cap < math.inf):
                raise UsageError(f"{name} must be a number, 0 or more, not {cap!r}.")
        self._path = os.path.abspath(path)
        self._limits = SharedLimits(Settings(max_calls=options.get("max_calls"), max_cost=options.get("max_cost")))
        record, replay = options.get("record"), options.get("replay")
        self._writer = None if record is None else RecordWriter(os.fspath(record))
        self._file_name = None if replay is None else os.fspath(replay)
        self._file = None if self._file_name is None else RecordFile(self._file_name)

    def limiter(self, runnable: RunnableSuite, cache: JudgeCache | None, warn: Callable[[str], None]) -> CallLimiter:
        on_reply = self._writer.add if self._writer else None
        replayer = Replayer(self._path, self._file, file_name=self._file_name, on_reply=on_reply, warn=warn)
        depends_on = partial(digest_of_files, os.path.dirname(self._path), runnable.suite.depends_on)
        code = [runnable.target, runnable.suite.fixture]
        replayer.begin_suite(
            runnable.plan.name,
            depends_on,
            lambda on_thread: runnable.has_time_bound or depends_on_time(code, on_thread),
        )
        return CallLimiter(cache=cache, max_in_flight=runnable.concurrency, shared=self._limits, replayer=replayer)

    @contextmanager
    def placeholder_keys(self) -> Iterator[None]:
        placeholders = self._file.placeholder_keys(os.environ) if self._file else {}
        os.environ.update(placeholders)
        try:
            yield
        finally:
            for name in placeholders:
                os.environ.pop(name, None)

    def save(self, suites: list[SuiteState]) -> None:
        if self._writer is not None:
            self._writer.save([(self._path, suite) for suite in suites], None, os.environ)
