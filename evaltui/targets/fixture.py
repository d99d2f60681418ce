"""Sets up a suite's fixture for one item, and tears it down."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
)
from contextvars import Context, copy_context
from typing import TYPE_CHECKING, Any

from evaltui.context.awaiting import ON_LOOP, ON_THREAD, is_async, is_awaitable
from evaltui.core.errors import SuiteError
from evaltui.core.locations import Location

if TYPE_CHECKING:
    from asyncio import Event, Task


def wants_case(function: Callable[..., Any], where: Location | None) -> bool:
    """Whether a fixture names `case`. Raises `SuiteError` if it needs any other argument."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # a builtin
        return False
    named = dict.fromkeys(signature.parameters.keys() & {"case"})
    try:
        signature.bind(**named)
    except TypeError as error:
        raise SuiteError(
            f"the fixture cannot be called: {error}. It may take `case`, and nothing else.", where
        ) from None
    return bool(named)


def is_async_fixture(function: Callable[..., Any]) -> bool:
    return is_async(function) or inspect.isasyncgenfunction(inspect.unwrap(function))


class OpenFixture:
    """One item's fixture. Set-up and tear-down share their context variables and, if async, their task."""

    def __init__(self) -> None:
        self.value: Any = None
        self._variables: Context | None = None
        self._manager: AbstractContextManager[Any] | None = None
        self._holder: tuple[Task[None], Event] | None = None

    @property
    def needs_tear_down(self) -> bool:
        return self._manager is not None or self._holder is not None

    async def set_up(self, function: Callable[..., Any], arguments: dict[str, Any]) -> None:
        """Run the fixture up to its value. A `Driver` runs this coroutine."""
        if not is_async_fixture(function):
            await ON_THREAD
        variables = copy_context()
        made = variables.run(function, **arguments)
        if inspect.isgenerator(made):
            made = contextmanager(lambda generator: generator)(made)
        if isinstance(made, AbstractContextManager) and not is_async_fixture(function):
            self.value = variables.run(made.__enter__)
            self._manager, self._variables = made, variables
        elif inspect.isasyncgen(made) or is_awaitable(made) or isinstance(made, AbstractAsyncContextManager):
            await self._set_up_in_task(made)
        else:
            self.value = made

    def share_variables(self) -> None:
        """Set the context variables that set-up has set, for the target and the scorers."""
        for variable, value in (self._variables or {}).items():
            if not variable.name.startswith("evaltui_"):
                variable.set(value)

    async def tear_down(self) -> None:
        """Run the rest of the fixture. As in pytest, an item's error is not raised inside it."""
        manager, holder, variables = self._manager, self._holder, self._variables
        self._manager = self._holder = None
        if manager is not None and variables is not None:
            await ON_THREAD
            variables.run(manager.__exit__, None, None, None)
        elif holder is not None:
            await ON_LOOP
            holder[1].set()
            await holder[0]

    async def _set_up_in_task(self, made: Any) -> None:
        """Keep an async fixture open in a task of its own, since a task group must be left in the task that entered."""
        await ON_LOOP
        import asyncio

        entered, released = asyncio.get_running_loop().create_future(), asyncio.Event()

        async def hold(manager: Any) -> None:
            if inspect.isasyncgen(manager):
                manager = asynccontextmanager(lambda generator: generator)(manager)
            elif not isinstance(manager, AbstractAsyncContextManager):
                manager = await manager
            async with manager if isinstance(manager, AbstractAsyncContextManager) else nullcontext(manager) as value:
                entered.set_result((value, copy_context()))
                await released.wait()

        task = asyncio.create_task(hold(made))
        try:
            await asyncio.wait([task, entered], return_when=asyncio.FIRST_COMPLETED)
        except BaseException:
            task.cancel()
            raise
        if task.done():
            task.result()
        self.value, self._variables = entered.result()
        self._holder = task, released
