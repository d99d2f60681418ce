"""Collects the spans of a target call as they happen, from whichever thread or task makes them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextvars import ContextVar
from time import perf_counter
from typing import Any, ClassVar

from msgspec import Struct, field
from msgspec.structs import replace

from evaltui.context import threads
from evaltui.context.call import CallContext, current, milliseconds
from evaltui.core.errors import EvaltuiError
from evaltui.results.records import Span, SpanKind
from evaltui.traces.requested_calls import with_requested_calls
from evaltui.traces.trace import EMPTY_TRACE, Trace, new_span

_enclosing: ContextVar[OpenSpan | None] = ContextVar("evaltui_enclosing_span", default=None)
open_recorders: set[SpanRecorder] = set()
lasting_contacts: list[str] = []  # a child process or a connection that may call a model for any later item
SHARED_THREAD = "a thread that items share called a model, so those calls count only for the suite"


class OpenSpan:
    """A span from its start. In a `with` block it is the parent of new spans, and ends with the block."""

    read_later: Callable[[], dict[str, Any]] | None = None  # gives more fields once the target's time has been taken
    hides_tool_errors = False  # of a model call: its sender may pass a tool's exception on as ordinary text
    thread: threading.Thread | None = None  # of a model call: the item started it, and it may serve other items too

    def __init__(self, recorder: SpanRecorder, kind: SpanKind, name: str, input: Any) -> None:
        self._recorder, self._started = recorder, perf_counter() + recorder.added_seconds
        parent = _enclosing.get()
        parent_id = parent.span.id if parent and parent._recorder is recorder else None
        start_ms = milliseconds(self._started - recorder.origin)
        with recorder.lock:
            span = new_span(str(len(recorder.spans) + 1), parent_id, kind, name, input)
            self.span: Span = replace(span, start_ms=start_ms, finished=False)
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


class SpanRecorder(Struct, eq=False):
    """Collects the spans of one call of the target, once it is in `open_recorders`. Times count from `origin`."""

    lock: ClassVar = threading.Lock()

    origin: float
    call: CallContext | None
    added_seconds: float = 0.0  # the recorded time of the replies that were replayed so far
    unseen: str | None = None  # why it probably made model calls that were not seen
    contact: str | None = None  # something outside that may have made them, if none were seen
    spans: list[OpenSpan] = []
    measures: dict[str, float] = {}
    stray: str | None = None  # a call that may or may not be this item's
    borrowed: dict[threading.Thread, tuple[str, SpanRecorder]] = {}  # with what each called, and its starter

    def close(self) -> Trace:
        open_recorders.discard(self)
        self.call = None  # which refers to this recorder
        if not (self.spans or self.measures or self.unseen or self.contact or lasting_contacts):
            return EMPTY_TRACE
        opened_spans = self._own_spans()
        for opened in opened_spans:
            if read := opened.read_later:
                opened.update(**read())
        spans = [opened.span for opened in opened_spans]
        unseen = self.unseen
        if unseen is None and not any(span.kind == "model" for span in spans):
            unseen = self.contact or next(iter(lasting_contacts), None)
        hiding_errors = {opened.span.id for opened in opened_spans if opened.hides_tool_errors}
        return Trace(
            with_requested_calls(spans, hiding_errors), measures=dict(self.measures) or None, unseen_calls=unseen
        )

    def _own_spans(self) -> list[OpenSpan]:
        """Leave out the model calls of a thread that outlives the item, since they may be those of other items."""
        spans = list(self.spans)
        for thread in {opened.thread for opened in spans if opened.thread} - {threading.current_thread()}:
            thread.join(0.2)
            if thread.is_alive():
                self.unseen = SHARED_THREAD
                spans = [opened for opened in spans if opened.thread is not thread]
        return spans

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

    origin: float = field(default_factory=perf_counter)
    recorder: SpanRecorder | None = None  # of the turn in progress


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


def candidate_recorders() -> list[SpanRecorder]:
    """Return the recorders of the target calls that this thread may be working for."""
    context = current.get()
    recorder = context.recorder if isinstance(context, TargetCall) else None
    if recorder is not None and recorder in open_recorders:
        return [recorder]
    is_free = context is None or (threads.inherited.get() and context.role == "target")
    return list(open_recorders) if is_free else []


def recorder_for_model_call() -> tuple[SpanRecorder | None, threading.Thread | None]:
    """Find the recorder for a model call, and this thread if it may also work for other items.

    Unlike a `@tool`, the user did not ask to see the call, so doubt is no error: the call is unseen for those items.
    """
    candidates = candidate_recorders()
    if len(candidates) != 1:
        for candidate in candidates:
            candidate.unseen = SHARED_THREAD
        return None, None
    others = open_recorders.copy() - {candidates[0]} if threads.inherited.get() else set()
    for other in others:
        other.contact = other.contact or SHARED_THREAD
    return candidates[0], threading.current_thread() if others else None


def is_inside_model_call() -> bool:
    """Whether evaltui's own client is sending a request that it has a span for."""
    enclosing = _enclosing.get()
    return enclosing is not None and enclosing.span.kind == "model"
