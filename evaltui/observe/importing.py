"""Watches the import of the user's modules, and the names that are then looked up in them."""

from __future__ import annotations

import marshal
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER, cache_from_source, source_hash
from types import CodeType, ModuleType
from typing import Any

from evaltui.context.call import current
from evaltui.core.locations import is_users, stack
from evaltui.observe.observer import Observer

_IMPORT_SYSTEM = ("importlib", "_frozen_importlib")
_WORTH_CACHING_BYTES = 2000
_CHECKED_BY_HASH = (0b11).to_bytes(4, "little")  # PEP 552


def watch_imports(active: Callable[[], Observer]) -> None:
    get_code = SourceFileLoader.get_code

    def get_current_code(self: SourceFileLoader, fullname: str) -> CodeType | None:
        if not is_users(self.path):
            return get_code(self, fullname)
        observer, path = active(), os.path.abspath(self.path)
        try:
            with observer.pause():
                source = self.get_data(path)
        except OSError:
            observer.read(f"file:{path}")
            raise
        observer.imported(path, source)
        if type(module := sys.modules.get(fullname)) is ModuleType:
            module.__class__ = _observed_module(observer, path)
        with observer.pause():
            return _compile(self, source, path)

    class CandidateFinder:
        """Finds nothing, but notes the files that would change what an import of the user's gives."""

        @staticmethod
        def find_spec(name: str, search_path: Sequence[str] | None, target: object = None) -> None:
            observer = active()
            if observer.paused or not _imported_by_user():
                return
            for folder in filter(None, map(observer.path_of, search_path or sys.path)):
                base = os.path.join(folder, name.rpartition(".")[2])
                for candidate in (f"{base}.py", base, os.path.join(base, "__init__.py")):
                    observer.read(f"exists:{candidate}")

    SourceFileLoader.get_code = get_current_code  # type: ignore[method-assign,assignment]
    sys.meta_path.insert(0, CandidateFinder)


def _compile(loader: SourceFileLoader, source: bytes, path: str) -> CodeType:
    """Trusts only a `.pyc` that holds the source's hash. The usual kind misses two saves of one size in a second."""
    if len(source) < _WORTH_CACHING_BYTES or type(loader) is not SourceFileLoader:
        return loader.source_to_code(source, path)
    cached, header = cache_from_source(path), MAGIC_NUMBER + _CHECKED_BY_HASH + source_hash(source)
    with suppress(OSError, EOFError, ValueError, TypeError):
        stored = loader.get_data(cached)
        code = marshal.loads(stored[len(header) :]) if stored.startswith(header) else None
        if isinstance(code, CodeType) and code.co_filename == path:
            return code
    code = loader.source_to_code(source, path)
    if not sys.dont_write_bytecode:
        loader.set_data(cached, header + marshal.dumps(code))
    return code


def _observed_module(observer: Observer, path: str) -> type[ModuleType]:
    """A library can reach the user's code by a name in a pickle or a configuration file, which no source shows."""
    settled: set[str] = set()
    look_up = ModuleType.__getattribute__

    class module(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            if name in settled:
                return look_up(self, name)
            value = look_up(self, name)
            if name.startswith("__"):
                settled.add(name)
            elif not observer.paused and _may_be_for_target(observer):
                with observer.pause():
                    observer.on_lookup(path, name)
                settled.add(name)
            return value

        def __reduce__(self) -> tuple[Any, ...]:  # cloudpickle knows modules by their exact type
            return import_module, (self.__name__,)

    return module


def _may_be_for_target(observer: Observer) -> bool:
    if not observer.loading:
        context = current.get()
        return context is None or context.role == "target"
    frame = sys._getframe(2)  # the source shows what the user's own code looks up
    return not is_users(frame.f_code.co_filename) and not frame.f_globals.get("__name__", "").startswith(_IMPORT_SYSTEM)


def _imported_by_user() -> bool:
    for frame in stack(sys._getframe(2)):
        if not frame.f_globals.get("__name__", "").startswith(_IMPORT_SYSTEM):
            return is_users(frame.f_code.co_filename)
    return False
