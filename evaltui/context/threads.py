"""Makes work that a target hands to other threads count for the same item, and lets its sleeps be interrupted.

Tasks inherit context variables, but threads and thread pools do not.
"""

import threading
import time
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any

from evaltui.context.branches import branching, on_new_branch
from evaltui.context.call import current
from evaltui.context.interrupting import interruptible
from evaltui.core.import_hooks import ImportHooks
from evaltui.core.patches import Patches, SharedSetup

# True in a thread that has the call context only because that call started the thread.
inherited: ContextVar[bool] = ContextVar("evaltui_inherited", default=False)

_hooks = ImportHooks()
_patches = Patches()


def _install() -> None:
    _hooks.install({"concurrent.futures.thread": _patch_thread_pool, "asyncio.base_events": _patch_loop})
    _patches.wrap(threading.Thread, "start", _carrying_start)
    _patches.wrap(time, "sleep", interruptible)


def _uninstall() -> None:
    _hooks.uninstall()
    _patches.undo()


_setup = SharedSetup(_install, _uninstall)


def threads_followed() -> SharedSetup:
    """Wrap what starts a thread or task, and `time.sleep`, until the last run in this process leaves the block."""
    return _setup


def _patch_thread_pool(module: Any) -> None:
    _patches.wrap(module.ThreadPoolExecutor, "submit", _carrying_submit)


def _patch_loop(module: Any) -> None:
    _patches.wrap(module.BaseEventLoop, "create_task", branching)


def _carrying_start(start: Callable[[threading.Thread], None]) -> Callable[[threading.Thread], None]:
    def start_carrying(self: threading.Thread) -> None:
        if current.get() is not None:
            self.run = _carrying(self.run, whole_thread=True)  # type: ignore[method-assign]
        start(self)

    return start_carrying


def _carrying_submit(submit: Callable[..., Any]) -> Callable[..., Any]:
    def submit_carrying(self: object, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if current.get() is not None:
            function = _carrying(function, whole_thread=False)
        return submit(self, function, *args, **kwargs)

    return submit_carrying


def _carrying(function: Callable[..., Any], *, whole_thread: bool) -> Callable[..., Any]:
    """Wrap `function` to run with evaltui's context variables as they are now. The user's own behave as ever."""
    ours = [(var, value) for var, value in copy_context().items() if var.name.startswith("evaltui_")]
    ours.append((inherited, whole_thread or inherited.get()))

    def carried(*args: Any, **kwargs: Any) -> Any:
        tokens = [(var, var.set(value)) for var, value in ours]
        try:
            return function(*args, **kwargs)
        finally:
            for var, token in reversed(tokens):
                var.reset(token)

    return on_new_branch(carried)
