"""Calls a function once a module has been imported, so that evaltui can wrap a library without importing it."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Hook = Callable[[ModuleType], None]


class ImportHooks:
    """A finder for `sys.meta_path` that lets the other finders do the work."""

    def __init__(self) -> None:
        self._hooks: dict[str, Hook] = {}

    def install(self, hooks: dict[str, Hook]) -> None:
        """Run the hooks of the modules that are imported already, and wait for the others."""
        self._hooks.update(hooks)
        sys.meta_path.insert(0, self)
        for name in [name for name in self._hooks if name in sys.modules]:
            self._run(name, sys.modules[name])

    def uninstall(self) -> None:
        self._hooks.clear()
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._hooks:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        loader: Any = spec and spec.loader
        if loader is not None:
            execute = loader.exec_module

            def execute_and_hook(module: ModuleType) -> None:
                execute(module)
                self._run(module.__name__, module)

            loader.exec_module = execute_and_hook
        return spec

    def _run(self, name: str, module: ModuleType) -> None:
        if hook := self._hooks.pop(name, None):
            hook(module)
