"""Wraps the HTTP libraries that the user's code imports, so that its model calls are seen.

Nothing here imports such a library, and the code that reads model calls is imported with the first POST.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from types import ModuleType

from evaltui.core.import_hooks import ImportHooks
from evaltui.core.patches import SharedSetup
from evaltui.replay.exchange import Handler
from evaltui.replay.hooks import state, unseen

_LIBRARIES = {"httpx": "for_httpx", "httpx2": "for_httpx", "urllib3": "for_urllib3", "aiohttp": "for_aiohttp"}
_import_hooks = ImportHooks()


def _install() -> None:
    _import_hooks.install({name: partial(_hook, name) for name in _LIBRARIES} | unseen.HOOKS)


def _uninstall() -> None:
    _import_hooks.uninstall()
    state.patches.undo()
    unseen.reset()


_setup = SharedSetup(_install, _uninstall)


@contextmanager
def use(handler: Handler) -> Iterator[None]:
    """Hook each library that is or gets imported. The newest `handler` decides on all of the process's requests."""
    state.handlers.append(handler)
    try:
        with _setup:
            yield
    finally:
        state.handlers.remove(handler)


def _hook(name: str, library: ModuleType) -> None:
    try:
        import_module(f"{__name__}.{_LIBRARIES[name]}").install(library)
    except Exception:  # the user's import must succeed, whatever this version of the library looks like
        unseen.unhooked_libraries[name] = f"evaltui cannot hook {name} {getattr(library, '__version__', '')}".rstrip()
