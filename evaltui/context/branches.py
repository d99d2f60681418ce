"""Names the tasks and threads that a target call starts, so that its parallel model calls can be told apart."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter
from typing import Any

from evaltui.context.call import ItemContext, current

_of_thread = threading.local()


class Branch:
    """A task, or a piece of work on a thread. Its `name` is the same in each run of the same code."""

    __slots__ = ("_children", "_model_calls", "is_thread", "lineage", "name", "started")

    def __init__(self, parent: Branch | None = None, *, is_thread: bool = False) -> None:
        self.is_thread, self.started = is_thread, perf_counter()
        self._children = self._model_calls = 0
        self.name = ""
        self.lineage: tuple[Branch, ...] = (*parent.lineage, self) if parent else (self,)  # from the item's root
        if parent is not None:
            parent._children += 1
            self.name = f"{parent.name}/{parent._model_calls}.{parent._children}"

    def end_model_call(self) -> None:
        """Count children afresh, since an HTTP library starts tasks for a live call that a replay does not."""
        self._model_calls += 1
        self._children = 0


def current_branch(item_context: ItemContext) -> Branch:
    root = item_context.root_branch = item_context.root_branch or Branch()
    task = None
    with suppress(KeyError, AttributeError, RuntimeError):  # no loop runs here
        task = sys.modules["asyncio"].current_task()
    branch: Branch | None = getattr(task, "evaltui_branch", None) or getattr(_of_thread, "branch", None)
    return branch if branch is not None and branch.lineage[0] is root else root


def _new_branch(*, is_thread: bool) -> Branch | None:
    context = current.get()
    if context is None or context.role != "target":
        return None
    parent = current_branch(context.item_context)
    return Branch(parent, is_thread=is_thread) if len(parent.lineage) < 50 else parent  # a task may respawn for ever


def on_new_branch(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function that is being handed to another thread."""
    branch = _new_branch(is_thread=True)

    def run_as_branch(*args: Any, **kwargs: Any) -> Any:
        _of_thread.branch = branch
        try:
            return function(*args, **kwargs)
        finally:
            _of_thread.branch = None

    return run_as_branch


def branching(create_task: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap an event loop's `create_task`."""

    def create_branch(*args: Any, **kwargs: Any) -> Any:
        task = create_task(*args, **kwargs)
        if branch := _new_branch(is_thread=False):
            task.evaltui_branch = branch
        return task

    return create_branch
