"""What the hooks of all libraries share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from evaltui.core.patches import Patches
from evaltui.replay.exchange import Handler


class CallInFlight(Protocol):
    """A model call that has begun."""

    def fail(self, error: BaseException) -> None: ...

    def set_aside(self) -> None: ...

    def abandon(self) -> None: ...


patches = Patches()
handlers = [Handler()]

# While a hooked library sends a request: the model call, or True for any other request. One library may use another.
sending: ContextVar[CallInFlight | bool] = ContextVar("evaltui_sending", default=False)
# A weak reference to the newest model call of this thread or task.
last_call: ContextVar[Callable[[], CallInFlight | None]] = ContextVar("evaltui_last_call", default=lambda: None)


def is_sending_model_call() -> bool:
    return not isinstance(sending.get(), bool)


@contextmanager
def sending_request(call: CallInFlight | None) -> Iterator[None]:
    """Keep the hooks of lower layers away from this request, and fail the call if it raises."""
    token = sending.set(call or sending.get() or True)
    try:
        yield
    except BaseException as error:
        if call is not None:
            call.fail(error)
        raise
    finally:
        sending.reset(token)
