"""`@tool` and `@step`, which record calls during an eval and do nothing outside one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial, wraps
from typing import Any, Literal, NamedTuple, TypeVar, cast, overload

from evaltui.context import threads
from evaltui.context.call import current
from evaltui.context.mocks import Mocks, ToolDenied, mocks_in_use
from evaltui.context.spans import OpenSpan, TargetCall, open_recorders, recorder_for
from evaltui.core.errors import SuiteError
from evaltui.core.values import snapshot
from evaltui.traces.trace import MARK

F = TypeVar("F", bound=Callable[..., Any])
Kind = Literal["tool", "step"]


class _Call(NamedTuple):
    span: OpenSpan | None
    mock: Callable[[], Any] | None  # gives the result in place of the function


Begin = Callable[[tuple[Any, ...], dict[str, Any]], _Call]
_UNRECORDED = _Call(None, None)

declared: set[tuple[str, str]] = set()

# What frameworks pass to a tool besides the model's arguments.
_INJECTED_TYPES = frozenset({"RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime"})


def _record(kind: Kind, function: F, name: str | None) -> F:
    if not callable(function) or isinstance(function, type):
        raise SuiteError(f"@{kind} goes directly on a function, under any other decorator.")
    label = name or getattr(function, "__name__", type(function).__name__)
    declared.add((kind, label))
    wrapper = recorded(kind, function, label)
    if kind == "tool":
        wrapper.__name__ = label
    setattr(wrapper, MARK, (kind, label))
    return cast(F, wrapper)


def recorded(kind: Kind, function: Callable[..., Any], label: str) -> Callable[..., Any]:
    """Wrap a function so that each call by a target is a span, and a tool's is answered by the case's mocks."""

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Call:
        mocks = _mocks_for(label) if kind == "tool" else None
        recorder = recorder_for(label) if open_recorders else None
        if recorder is None and mocks is None:
            return _UNRECORDED
        given = _arguments(function, args, kwargs)
        shown = next(iter(given.values())) if kind == "step" and len(given) == 1 else given
        span = OpenSpan(recorder, kind, label, shown) if recorder else None
        try:
            index = mocks.take(label, given) if mocks else None
        except ToolDenied as denial:
            if span:
                span.end(denial)
            raise
        if mocks is None or index is None:
            return _Call(span, None)
        if span:
            span.update(mock=index)
        return _Call(span, partial(mocks.answer, index))

    streams = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    return wraps(function)((_recording_generator if streams else _recording_function)(function, begin))


def _mocks_for(name: str) -> Mocks | None:
    """Find the mocks of the item that this thread works for. If that is in doubt, a tool that has mocks never runs."""
    context = current.get()
    if context is not None and not (threads.inherited.get() and context.role == "target"):
        return context.item_context.mocks if context.role == "target" else None
    if isinstance(context, TargetCall) and (context.recorder in open_recorders or not open_recorders):
        return context.item_context.mocks
    candidates = [mocks for mocks in list(mocks_in_use) if mocks.covers(name)]
    if candidates and len(open_recorders) > 1:
        recorder_for(name)  # which makes it the error of each item in flight
        raise ToolDenied(f"{name} was not run: it was called on a thread that items share.")
    return candidates[0] if candidates else None


def _recording_function(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    def recording(*args: Any, **kwargs: Any) -> Any:
        span, mock = begin(args, kwargs)
        with span or nullcontext():
            result = mock() if mock else function(*args, **kwargs)
            if span:
                span.update(output=snapshot(result))
        return result

    async def recording_async(*args: Any, **kwargs: Any) -> Any:
        span, mock = begin(args, kwargs)
        with span or nullcontext():
            result = mock() if mock else await function(*args, **kwargs)
            if span:
                span.update(output=snapshot(result))
        return result

    return recording_async if inspect.iscoroutinefunction(inspect.unwrap(function)) else recording


def _recording_generator(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    def streaming(*args: Any, **kwargs: Any) -> Any:
        if (call := begin(args, kwargs)) is _UNRECORDED:
            return (yield from function(*args, **kwargs))
        with _collecting(call.span) as chunks:
            for chunk in _chunks_of(call.mock()) if call.mock else function(*args, **kwargs):
                chunks.append(snapshot(chunk))
                yield chunk

    async def streaming_async(*args: Any, **kwargs: Any) -> Any:
        span, mock = begin(args, kwargs)
        with _collecting(span) as chunks:
            if mock:
                chunks += _chunks_of(mock())
                for chunk in snapshot(chunks):
                    yield chunk
                return
            async for chunk in function(*args, **kwargs):
                if span:
                    chunks.append(snapshot(chunk))
                yield chunk

    return streaming if inspect.isgeneratorfunction(function) else streaming_async


def _chunks_of(result: Any) -> list[Any]:
    return result if isinstance(result, list) else [result]


@contextmanager
def _collecting(span: OpenSpan | None) -> Iterator[list[Any]]:
    """Make a generator's chunks its output. It has no children, since its reader runs between the chunks."""
    chunks: list[Any] = []
    if span is None:
        yield chunks
        return
    span.update(output=chunks, finished=True)
    error = None
    try:
        yield chunks
    except Exception as raised:
        error = raised
        raise
    finally:
        span.end(error)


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


def _decorator(kind: Kind, first: F | str | None, name: str | None) -> F | Callable[[F], F]:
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
