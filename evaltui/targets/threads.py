"""Makes work that a target hands to other threads count for the same item.

Tasks inherit context variables, but threads and thread pools do not.
"""

import threading
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any

from evaltui.base.activity import current

# True where the activity is only that of whoever started the thread.
inherited: ContextVar[bool] = ContextVar("evaltui_inherited", default=False)


def _carrying(function: Callable[..., Any], *, whole_thread: bool) -> Callable[..., Any]:
    """`function`, with evaltui's context variables as they are now. The user's own behave as ever."""
    ours = [(var, value) for var, value in copy_context().items() if var.name.startswith("evaltui_")]
    ours.append((inherited, whole_thread or inherited.get()))

    def carried(*args: Any, **kwargs: Any) -> Any:
        tokens = [(var, var.set(value)) for var, value in ours]
        try:
            return function(*args, **kwargs)
        finally:
            for var, token in reversed(tokens):
                var.reset(token)

    return carried


@cache
def carry_activity() -> None:
    """Wrap the two ways of handing over work. Outside a target call or a step, the wrappers change nothing."""
    from concurrent.futures import ThreadPoolExecutor

    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_carrying(self: threading.Thread) -> None:
        if current.get() is not None:
            self.run = _carrying(self.run, whole_thread=True)  # type: ignore[method-assign]
        start(self)

    def submit_carrying(self: ThreadPoolExecutor, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if current.get() is not None:
            function = _carrying(function, whole_thread=False)
        return submit(self, function, *args, **kwargs)

    threading.Thread.start = start_carrying  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit_carrying  # type: ignore[method-assign,assignment]
