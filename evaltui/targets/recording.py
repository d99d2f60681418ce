"""`@tool` and `@step`, which record calls during an eval and do nothing outside one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from typing import Any, Literal, TypeVar, cast, overload

from evaltui.context.spans import OpenSpan, open_recorders, recorder_for
from evaltui.core.errors import SuiteError
from evaltui.core.values import snapshot

F = TypeVar("F", bound=Callable[..., Any])
Kind = Literal["tool", "step"]
Begin = Callable[[tuple[Any, ...], dict[str, Any]], OpenSpan | None]

MARK = "__evaltui_records__"  # on a wrapper: its kind and its name
declared: set[tuple[str, str]] = set()

# What frameworks pass to a tool besides the model's arguments.
_INJECTED_TYPES = frozenset({"RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime"})


def _record(kind: Kind, function: F, name: str | None) -> F:
    if not callable(function) or isinstance(function, type):
        raise SuiteError(f"@{kind} goes directly on a function, under any other decorator.")
    label = name or getattr(function, "__name__", type(function).__name__)
    declared.add((kind, label))

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> OpenSpan | None:
        if not open_recorders or (recorder := recorder_for(label)) is None:
            return None
        given = _arguments(function, args, kwargs)
        return OpenSpan(
            recorder, kind, label, next(iter(given.values())) if kind == "step" and len(given) == 1 else given
        )

    streams = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    wrapper = wraps(function)((_recording_generator if streams else _recording_function)(function, begin))
    if kind == "tool":
        wrapper.__name__ = label
    setattr(wrapper, MARK, (kind, label))
    return cast(F, wrapper)


def _recording_function(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    def recording(*args: Any, **kwargs: Any) -> Any:
        if (span := begin(args, kwargs)) is None:
            return function(*args, **kwargs)
        with span:
            result = function(*args, **kwargs)
            span.update(output=snapshot(result))
        return result

    async def recording_async(*args: Any, **kwargs: Any) -> Any:
        if (span := begin(args, kwargs)) is None:
            return await function(*args, **kwargs)
        with span:
            result = await function(*args, **kwargs)
            span.update(output=snapshot(result))
        return result

    return recording_async if inspect.iscoroutinefunction(inspect.unwrap(function)) else recording


def _recording_generator(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    def streaming(*args: Any, **kwargs: Any) -> Any:
        if (span := begin(args, kwargs)) is None:
            return (yield from function(*args, **kwargs))
        with _collecting(span) as chunks:
            for chunk in function(*args, **kwargs):
                chunks.append(snapshot(chunk))
                yield chunk

    async def streaming_async(*args: Any, **kwargs: Any) -> Any:
        span = begin(args, kwargs)
        with _collecting(span) if span else nullcontext(list[Any]()) as chunks:
            async for chunk in function(*args, **kwargs):
                if span:
                    chunks.append(snapshot(chunk))
                yield chunk

    return streaming if inspect.isgeneratorfunction(function) else streaming_async


@contextmanager
def _collecting(span: OpenSpan) -> Iterator[list[Any]]:
    """Make a generator's chunks its output. It has no children, since its reader runs between the chunks."""
    chunks: list[Any] = []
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
