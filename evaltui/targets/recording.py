"""`@tool` and `@step`, which record calls during an eval and do nothing outside one."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import wraps
from time import perf_counter
from typing import Any, TypeVar, cast, overload

from msgspec.structs import replace

from evaltui.context import threads
from evaltui.context.call import CallContext, ItemContext, current, milliseconds
from evaltui.core.errors import EvaltuiError, SuiteError
from evaltui.core.values import snapshot
from evaltui.traces.messages import NOTHING_RECORDED, Recorded, ToolCall, TrajectoryStep

F = TypeVar("F", bound=Callable[..., Any])

MARK = "__evaltui_records__"  # on a wrapper: ("tool" or "step", its name)
declared: set[tuple[str, str]] = set()

# What frameworks pass to a tool besides the model's arguments.
_INJECTED_TYPES = frozenset({"RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime"})
_enclosing: ContextVar[_Call | None] = ContextVar("evaltui_enclosing_call", default=None)
_open: set[Recorder] = set()


class _Call:
    """A call of a tool or step, from its start."""

    def __init__(self, kind: str, name: str, arguments: dict[str, Any], recorder: Recorder) -> None:
        self.kind, self.name, self.arguments, self.recorder = kind, name, arguments, recorder
        self.children: list[_Call] = []
        self.result: Any = None
        self.error: str | None = None
        self.duration_ms: float | None = None

    def __enter__(self) -> _Call:
        parent = _enclosing.get()
        (parent.children if parent and parent.recorder is self.recorder else self.recorder.roots).append(self)
        if self.kind == "tool":
            self.recorder.tools.append(self)
        self._token = _enclosing.set(self)
        self._started = perf_counter()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _enclosing.reset(self._token)
        if error is not None:
            self.error = f"{type(error).__name__}: {error}"
        self.duration_ms = milliseconds(perf_counter() - self._started)

    @contextmanager
    def streaming(self) -> Iterator[list[Any]]:
        """A generator's result is what it yields. It encloses no calls, since its reader runs between the chunks."""
        with self:
            self.result = []
        try:
            yield self.result
        except Exception as error:
            self.error = f"{type(error).__name__}: {error}"
            raise
        finally:
            self.duration_ms = milliseconds(perf_counter() - self._started)

    def returning(self, result: Any) -> Any:
        self.result = snapshot(result)
        return result

    def as_tool_call(self) -> ToolCall:
        finished = self.duration_ms is not None
        return ToolCall(self.name, self.arguments, self.result, self.error, "", finished, self.duration_ms)

    def as_step(self) -> TrajectoryStep:
        children = tuple(child.as_step() for child in self.children)
        if self.kind == "tool":
            return replace(TrajectoryStep.of_call(self.as_tool_call()), children=children)
        given = next(iter(self.arguments.values())) if len(self.arguments) == 1 else self.arguments
        error = self.error if self.duration_ms is not None else "the step never finished"
        return TrajectoryStep(
            "workflow_step", self.name, error is None, None, None, given, self.result, error, self.duration_ms, children
        )


class Recorder:
    """Collects the calls that one target call makes."""

    __slots__ = ("borrowed", "roots", "stray", "tools")

    def __init__(self) -> None:
        self.roots: list[_Call] = []
        self.tools: list[_Call] = []
        self.stray: str | None = None  # a call that may or may not be this item's
        self.borrowed: dict[
            threading.Thread, tuple[str, Recorder]
        ] = {}  # threads that made calls, and who started them
        _open.add(self)

    def close(self) -> Recorded:
        _open.discard(self)
        if not self.roots:
            return NOTHING_RECORDED
        return Recorded(tuple(call.as_tool_call() for call in self.tools), tuple(call.as_step() for call in self.roots))

    def check_attribution(self) -> None:
        """Raise rather than score calls that may belong to another item."""
        for thread, (name, starter) in self.borrowed.copy().items():
            while starter in _open and thread.is_alive():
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

    __slots__ = ("recorder",)

    def __init__(self, item_context: ItemContext) -> None:
        super().__init__(item_context, "target")
        self.recorder: Recorder | None = None  # of the turn in progress


def _recorder_for(name: str) -> Recorder | None:
    context = current.get()
    recorder = context.recorder if isinstance(context, TargetCall) else None
    inherited = threads.inherited.get()
    if recorder in _open:
        assert recorder is not None
        if inherited and len(_open) > 1:
            for each in list(_open):
                each.borrowed[threading.current_thread()] = name, recorder
        return recorder
    if context is not None and not (inherited and context.role == "target"):
        return None  # a scorer's own call, or a task that its item left behind
    candidates = list(_open)
    if len(candidates) == 1:
        return candidates[0]
    for candidate in candidates:
        candidate.stray = name
    return None


def _record(kind: str, function: F, name: str | None) -> F:
    if not callable(function) or isinstance(function, type):
        raise SuiteError(f"@{kind} goes directly on a function, under any other decorator.")
    label = name or getattr(function, "__name__", type(function).__name__)
    declared.add((kind, label))

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Call | None:
        recorder = _recorder_for(label)
        return _Call(kind, label, _arguments(function, args, kwargs), recorder) if recorder else None

    @wraps(function)
    def recording(*args: Any, **kwargs: Any) -> Any:
        if not _open or (call := begin(args, kwargs)) is None:
            return function(*args, **kwargs)
        with call:
            return call.returning(function(*args, **kwargs))

    @wraps(function)
    async def recording_async(*args: Any, **kwargs: Any) -> Any:
        if not _open or (call := begin(args, kwargs)) is None:
            return await function(*args, **kwargs)
        with call:
            return call.returning(await function(*args, **kwargs))

    @wraps(function)
    def streaming(*args: Any, **kwargs: Any) -> Any:
        if not _open or (call := begin(args, kwargs)) is None:
            return (yield from function(*args, **kwargs))
        with call.streaming() as chunks:
            for chunk in function(*args, **kwargs):
                chunks.append(snapshot(chunk))
                yield chunk

    @wraps(function)
    async def streaming_async(*args: Any, **kwargs: Any) -> Any:
        call = begin(args, kwargs) if _open else None
        with call.streaming() if call else nullcontext(list[Any]()) as chunks:
            async for chunk in function(*args, **kwargs):
                if call:
                    chunks.append(snapshot(chunk))
                yield chunk

    wrapper = recording_async if inspect.iscoroutinefunction(inspect.unwrap(function)) else recording
    if inspect.isgeneratorfunction(function):
        wrapper = streaming
    elif inspect.isasyncgenfunction(function):
        wrapper = streaming_async
    if kind == "tool":
        wrapper.__name__ = label
    setattr(wrapper, MARK, (kind, label))
    return cast(F, wrapper)


def _arguments(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    named = dict(kwargs)
    if args:
        try:
            positional = inspect.signature(function).bind_partial(*args).arguments
        except (TypeError, ValueError):  # a wrong call is recorded too, and then raises by itself
            positional = {"args": list(args)}
        named = {**positional, **named}
    return {
        name: snapshot(value)
        for name, value in named.items()
        if name not in ("self", "cls") and type(value).__name__ not in _INJECTED_TYPES
    }


def _decorator(kind: str, first: F | str | None, name: str | None) -> F | Callable[[F], F]:
    if first is None or isinstance(first, str):
        return lambda function: _record(kind, function, first or name)
    return _record(kind, first, name)


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(function: str | None = None, /, *, name: str | None = None) -> Callable[[F], F]: ...
def tool(function: F | str | None = None, /, *, name: str | None = None) -> F | Callable[[F], F]:
    """Record each call of this function as a tool call: its arguments, and its result or error."""
    return _decorator("tool", function, name)


@overload
def step(function: F, /) -> F: ...
@overload
def step(function: str | None = None, /, *, name: str | None = None) -> Callable[[F], F]: ...
def step(function: F | str | None = None, /, *, name: str | None = None) -> F | Callable[[F], F]:
    """Record each call of this function as a named step, which `scorer.on_step(name)` can score."""
    return _decorator("step", function, name)
