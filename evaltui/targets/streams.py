"""Reads a stream that a target returned to its end, and joins its chunks into one answer."""

from __future__ import annotations

from collections.abc import Callable
from inspect import isasyncgen, isgenerator
from typing import Any

from evaltui.context.awaiting import ON_LOOP, ON_THREAD


def is_stream(value: Any) -> bool:
    """Whether a value is a generator, an SDK's stream, or a context manager or run that gives one."""
    if type(value) is dict:
        return type(value.get("stream")).__name__ == "EventStream"  # boto3's
    kind = type(value)
    is_unread_run = hasattr(kind, "stream_events") and getattr(value, "is_complete", None) is False
    return hasattr(kind, "__next__") or hasattr(kind, "__aiter__") or _is_unopened(value) or is_unread_run


def _is_unopened(value: Any) -> bool:
    return type(value).__name__.endswith(("StreamManager", "GeneratorContextManager"))


async def read_stream(stream: Any, on_content: Callable[[], None]) -> Any:
    """Return the whole answer, calling `on_content` when its first piece comes. A `Driver` runs this coroutine."""
    from evaltui.targets.chunks import Chunks  # only a streaming target needs the protocols' assemblers

    if _is_unopened(stream):
        return await _open_and_read(stream, on_content)
    chunks = Chunks(on_content)
    if hasattr(stream, "stream_events") and hasattr(stream, "final_output"):  # the Agents SDK's run
        await ON_LOOP
        async for event in stream.stream_events():
            if getattr(getattr(event, "data", None), "type", "").endswith(".delta"):
                on_content()
        return stream
    if hasattr(type(stream), "__aiter__"):
        await ON_LOOP
        try:
            async for chunk in stream:
                chunks.add(chunk)
        finally:
            if isasyncgen(stream):
                await stream.aclose()
    else:
        await ON_THREAD
        try:
            for chunk in stream["stream"] if type(stream) is dict else stream:
                chunks.add(chunk)
        finally:
            if isgenerator(stream):
                stream.close()
    return chunks.joined()


async def _open_and_read(manager: Any, on_content: Callable[[], None]) -> Any:
    if not hasattr(manager, "__aenter__"):
        await ON_THREAD
        with manager as stream:
            return await read_stream(stream, on_content)
    await ON_LOOP
    async with manager as stream:
        if not hasattr(stream, "get_output"):
            return await read_stream(stream, on_content)
        on_content()  # pydantic-ai hands its result over at the answer's first piece
        await stream.get_output()
        return stream
