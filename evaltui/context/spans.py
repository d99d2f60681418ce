"""Collects the spans of a target call as they happen, from whichever thread or task makes them."""

from __future__ import annotations

import threading
from contextvars import ContextVar
from time import perf_counter
from typing import Any

from msgspec.structs import replace

from evaltui.context import threads
from evaltui.context.call import CallContext, ItemContext, current, milliseconds
from evaltui.core.errors import EvaltuiError
from evaltui.results.records import Span, SpanKind
from evaltui.traces.joining import with_requested_calls
from evaltui.traces.trace import EMPTY_TRACE, Trace, new_span

_enclosing: ContextVar[OpenSpan | None] = ContextVar("evaltui_enclosing_span", default=None)
open_recorders: set[SpanRecorder] = set()


class OpenSpan:
    """A span from its start. In a `with` block it is the parent of new spans, and ends with the block."""

    def __init__(self, recorder: SpanRecorder, kind: SpanKind, name: str, input: Any) -> None:
        self._recorder, self._started = recorder, perf_counter() + recorder.added_seconds
        parent = _enclosing.get()
        parent_id = parent.span.id if parent and parent._recorder is recorder else None
        with recorder.lock:
            span = new_span(str(len(recorder.spans) + 1), parent_id, kind, name, input)
            self.span: Span = replace(span, start_ms=milliseconds(self._started - recorder.origin), finished=False)
            recorder.spans.append(self)

    def update(self, **fields: Any) -> None:
        self.span = replace(self.span, **fields)

    def end(self, error: BaseException | None = None) -> None:
        problem = None if error is None else f"{type(error).__name__}: {error}"
        elapsed = max(perf_counter() + self._recorder.added_seconds - self._started, 0)
        self.update(error=problem, finished=True, duration_ms=milliseconds(elapsed))

    def __enter__(self) -> OpenSpan:
        self._token = _enclosing.set(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _enclosing.reset(self._token)
        self.end(error)


class SpanRecorder:
    """Collects the spans of one call of the target. Their times count from `origin`."""

    __slots__ = ("added_seconds", "borrowed", "measures", "origin", "spans", "stray")
    lock = threading.Lock()

    def __init__(self, origin: float) -> None:
        self.origin = origin
        self.added_seconds = 0.0  # that replayed model calls took when they were recorded
        self.spans: list[OpenSpan] = []
        self.measures: dict[str, float] = {}
        self.stray: str | None = None  # a call that may or may not be this item's
        self.borrowed: dict[threading.Thread, tuple[str, SpanRecorder]] = {}  # with what each called, and its starter
        open_recorders.add(self)

    def close(self) -> Trace:
        open_recorders.discard(self)
        trace = Trace(with_requested_calls([opened.span for opened in self.spans])) if self.spans else EMPTY_TRACE
        return replace(trace, measures=dict(self.measures)) if self.measures else trace

    def check_attribution(self) -> None:
        """Raise rather than score calls that may belong to another item. It may wait for another item to end."""
        for thread, (name, starter) in self.borrowed.copy().items():
            while starter in open_recorders and thread.is_alive():
                thread.join(0.01)
            thread.join(0.5)
            if thread.is_alive():  # it outlives the item that started it, so it may serve other items too
                self.stray = name
        if self.stray is not None:
            raise EvaltuiError(
                f"{self.stray} ran on a thread that items share, so its calls cannot be told apart. "
                "Hand work over with ThreadPoolExecutor or contextvars.copy_context().run, or set concurrency=1."
            )


class TargetCall(CallContext):
    """The context of a target's calls for one item."""

    __slots__ = ("origin", "recorder")

    def __init__(self, item_context: ItemContext) -> None:
        CallContext.__init__(self, item_context, "target")
        self.origin = perf_counter()
        self.recorder: SpanRecorder | None = None  # of the turn in progress


def recorder_for(name: str) -> SpanRecorder | None:
    """Find the recorder of the target call that this thread works for. If that is in doubt, mark the candidates."""
    context, inherited = current.get(), threads.inherited.get()
    recorder = context.recorder if isinstance(context, TargetCall) else None
    candidates = list(open_recorders)
    if recorder is not None and recorder in open_recorders:
        for candidate in candidates if inherited and len(candidates) > 1 else ():
            candidate.borrowed[threading.current_thread()] = name, recorder
        return recorder
    if context is not None and not (inherited and context.role == "target"):
        return None  # a scorer's own call, or a task that its item left behind
    if len(candidates) == 1:
        return candidates[0]
    for candidate in candidates:
        candidate.stray = name
    return None
