"""Watches the import of the user's modules."""

from __future__ import annotations

import marshal
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER, cache_from_source, source_hash
from types import CodeType, FrameType

from evaltui.core.locations import is_users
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
            observer.read("file", path)
            raise
        observer.imported(fullname, path, source)
        with observer.pause():
            return _compile(self, source, path)

    class CandidateFinder:
        """Finds nothing, but notes the files that would change what an import of the user's gives."""

        @staticmethod
        def find_spec(name: str, search_path: Sequence[str] | None, target: object = None) -> None:
            observer = active()
            if observer.paused or (code := importer()) is None or not is_users(code.co_filename):
                return
            for folder in filter(None, map(observer.path_of, search_path or sys.path)):
                base = os.path.join(folder, name.rpartition(".")[2])
                for candidate in (f"{base}.py", base, os.path.join(base, "__init__.py")):
                    observer.read("exists", candidate)

    SourceFileLoader.get_code = get_current_code  # type: ignore[method-assign,assignment]
    sys.meta_path.insert(0, CandidateFinder)


def _compile(loader: SourceFileLoader, source: bytes, path: str) -> CodeType:
    """Compile a module, caching it by its source's hash. A usual `.pyc` misses two saves of one size in a second."""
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


def importer() -> CodeType | None:
    """Return the code that has asked for the module which the calling finder is asked about."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_IMPORT_SYSTEM):
        frame = frame.f_back
    return frame.f_code if frame else None
