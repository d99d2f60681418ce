"""Notices the ways in which a target may call a model that the hooks cannot see."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from evaltui.context import spans
from evaltui.context.call import current
from evaltui.core.import_hooks import Hook
from evaltui.core.locations import stack
from evaltui.replay.hooks import state

unhooked_libraries: dict[str, str] = {}  # by library, why it has no hook
# These run a system command to learn about the machine. SDKs use them for their User-Agent.
_MACHINE_PROBES = frozenset({"platform", "uuid", "ctypes.util", "distro.distro", "multiprocessing.resource_tracker"})
_CREDENTIAL_HELPERS = ("google.auth.", "botocore.credentials", "azure.identity.")


def note(reason: str, *, likely: bool) -> None:
    """Note that the caller may have made model calls that were not seen.

    A contact that is not `likely` to be a model call, such as a database's, counts only if no call was seen.
    """
    context = current.get()
    if context is not None and context.role != "target":
        context.used_network = True
        return
    for recorder in spans.candidate_recorders():
        if likely:
            recorder.unseen = recorder.unseen or reason
        else:
            recorder.contact = recorder.contact or reason


def reset() -> None:
    unhooked_libraries.clear()
    spans.lasting_contacts.clear()


def _noticing(notice: Callable[..., None]) -> Callable[[Any], Any]:
    """Make a wrapper that first calls `notice` with a function's arguments, unless a request that is seen calls it."""

    def wrap(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def noticed(*args: Any, **kwargs: Any) -> Any:
            if not state.sending.get() and not spans.is_inside_model_call():
                notice(*args)
            return function(*args, **kwargs)

        return noticed

    return wrap


def calling_modules() -> list[str]:
    """Name the module of each frame on the stack, from the caller's caller outwards."""
    return [str(frame.f_globals.get("__name__")) for frame in stack(sys._getframe(2))]


def _started_process(*_: object) -> None:
    if not any(name in _MACHINE_PROBES or name.startswith(_CREDENTIAL_HELPERS) for name in calling_modules()):
        _note_lasting("it started a child process", likely=True)


def _connected(socket: object = None, address: object = None, *_: object) -> None:
    if unhooked_libraries:
        for library in unhooked_libraries.keys() & {name.partition(".")[0] for name in calling_modules()}:
            _note_lasting(unhooked_libraries[library], likely=True)
    where = f"{address[0]}:{address[1]}" if isinstance(address, tuple) and len(address) > 1 else "a local socket"
    _note_lasting(f"it opened a connection to {where} that evaltui cannot read", likely=False)


def _looked_up(host: object = None, *_: object) -> None:
    from evaltui.replay.protocols.providers import provider_at

    name = host.decode(errors="replace") if isinstance(host, bytes) else str(host)
    if provider_at(name):
        _note_lasting(f"it opened a connection to {name} that evaltui cannot read", likely=True)


def _note_lasting(reason: str, *, likely: bool) -> None:
    """Note a process or a connection for later items too, since it may serve them and leave no new sign."""
    note(reason, likely=likely)
    context = current.get()
    if (context is None or context.role == "target") and not spans.lasting_contacts:
        spans.lasting_contacts.append(reason)


def _hook_socket(socket: Any) -> None:
    state.patches.wrap(socket.socket, "connect", _noticing(_connected))
    state.patches.wrap(socket.socket, "connect_ex", _noticing(_connected))
    state.patches.wrap(socket, "getaddrinfo", _noticing(_looked_up))


HOOKS: dict[str, Hook] = {
    "socket": _hook_socket,
    "os": lambda _: state.patches.wrap(os, "system", _noticing(_started_process)),
    "subprocess": lambda module: state.patches.wrap(module.Popen, "__init__", _noticing(_started_process)),
    "multiprocessing.process": lambda module: state.patches.wrap(
        module.BaseProcess, "start", _noticing(_started_process)
    ),
    # gRPC connects in C, so all that can be seen is that a channel is made.
    "grpc._channel": lambda module: state.patches.wrap(module.Channel, "__init__", _noticing(_opened_channel)),
}


def _opened_channel(*_: object) -> None:
    _note_lasting("it opened a gRPC channel", likely=False)
