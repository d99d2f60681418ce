"""Replaces attributes of other libraries with wrappers, and puts the originals back."""

import threading
from collections.abc import Callable
from typing import Any


class Patches:
    def __init__(self) -> None:
        self._made: list[tuple[Any, str, Any, Any]] = []  # the owner, the name, its own original if any, the wrapper

    def wrap(self, owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
        wrapper = wrap(getattr(owner, name))
        self._made.append((owner, name, vars(owner).get(name), wrapper))
        setattr(owner, name, wrapper)

    def undo(self) -> None:
        while self._made:
            owner, name, original, wrapper = self._made.pop()
            if getattr(owner, name) is not wrapper:  # another library has wrapped it since, and needs ours
                continue
            if original is None:  # it was inherited
                delattr(owner, name)
            else:
                setattr(owner, name, original)


class SharedSetup:
    """A context manager that runs `install` when its first user enters, and `uninstall` when its last one leaves."""

    def __init__(self, install: Callable[[], None], uninstall: Callable[[], None]) -> None:
        self._install, self._uninstall = install, uninstall
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._install()

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._uninstall()
