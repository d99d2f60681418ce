"""Connects an `Observer` to everything through which Python code can see the world. There is no way back."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any
from urllib.parse import unquote, urlsplit

from evaltui.context.call import current
from evaltui.core import secrets
from evaltui.core.locations import is_users, stack
from evaltui.observe.importing import watch_imports
from evaltui.observe.observer import Observer, loading_file
from evaltui.observe.project import namespace_of
from evaltui.observe.signatures import is_shell_variable

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_IGNORES_CONTENT = os.O_WRONLY | os.O_TRUNC | os.O_EXCL
# Modules that look around for Python's own ends, not for the suite's.
_SEARCHERS = ("importlib._bootstrap", "_frozen_importlib", "importlib.metadata", "importlib_metadata", "zipimport")
_SOURCE_SHOWERS = ("traceback", "warnings", "evaltui.results.failures", "evaltui.scorers.lambda_words")
_MACHINE_PROBES = ("platform", "ctypes.util", "uuid")


observer: Observer  # the one that the hooks report to


def install(new: Observer) -> None:
    """A second observer takes over from the first, with what that one saw."""
    global observer
    if "observer" in globals():
        earlier, observer = observer, new
        new.inherit(earlier)
        return
    observer = new
    secrets.watch_process()
    _watch_audit_events()
    _watch_path_tests()
    _watch_environment()
    watch_imports(lambda: observer)


def _called_from(modules: tuple[str, ...]) -> bool:
    """Whether one of `modules` acts here for itself, not for code that it is running."""
    for frame in stack(sys._getframe(2)):
        if is_users(frame.f_code.co_filename) or frame.f_code.co_name == "<module>":
            return False
        name = frame.f_globals.get("__name__") or ""
        if name.startswith(modules) and (name in modules or not name.isidentifier() or name[0] == "_"):
            return True
    return False


def _watch_audit_events() -> None:  # noqa: C901
    def opened(given: object, mode: object, flags: int) -> None:
        if (path := observer.path_of(given)) is None:
            return
        if flags & _WRITES:
            observer.before_write(path)
        if not flags & _IGNORES_CONTENT and not (path.endswith(".py") and _called_from(_SOURCE_SHOWERS)):
            observer.read(f"file:{path}")
        if flags & _WRITES:
            observer.wrote(path)

    def listed(given: object) -> None:
        if (path := observer.path_of("." if given is None else given)) and not _called_from(_SEARCHERS):
            observer.read(f"list:{path}")

    def changed(*arguments: object) -> None:
        for given in arguments[:2]:
            if path := observer.path_of(given):
                observer.before_write(path)
                observer.wrote(path)

    def made_folder(given: object, *_: object) -> None:
        if (path := observer.path_of(given)) and not os.path.lexists(path):
            observer.wrote(path)

    def connected_to_sqlite(given: object) -> None:
        read_only = False
        if isinstance(given, str) and given.startswith("file:"):
            uri = urlsplit(given)
            given, read_only = unquote(uri.path), "mode=ro" in uri.query or "immutable=1" in uri.query
        if given in ("", ":memory:") or (path := observer.path_of(given)) is None:
            return
        if not read_only:
            observer.before_write(path)
        observer.read(f"file:{path}")
        with observer.pause():  # rows may wait in the log, which is empty or missing while there are none
            has_log = os.path.isfile(f"{path}-wal") and os.path.getsize(f"{path}-wal")
        if has_log:
            observer.read(f"file:{path}-wal")
        else:
            observer.note(f"file:{path}-wal")
        observer.written.update([f"{path}-wal", f"{path}-shm", f"{path}-journal", *([] if read_only else [path])])

    def started_process(*_: object) -> None:
        if not observer.started_subprocess and not _called_from(_MACHINE_PROBES):
            observer.started_subprocess = True
            if observer.on_subprocess is not None:
                observer.on_subprocess()

    def connected(socket: object, address: object) -> None:
        if context := current.get():
            context.used_network = True

    def made_temporary(given: object) -> None:
        if path := observer.path_of(given):
            observer.wrote(path)
            observer.temporary.add(path)

    def unpickled(module: str, name: str) -> None:
        """As the suite loads, this lookup would pass for one that the user's own source shows."""
        if observer.loading and (path := observer.path_of(namespace_of(sys.modules.get(module)).get("__file__"))):
            observer.on_lookup(path, name.partition(".")[0])

    def set_variable(name: str | bytes, value: str | bytes | None = None) -> None:
        importing = loading_file()
        if importing is None or is_users(importing):
            before = observer.environment.get(os.fsdecode(name))
            observer.changed_environment |= before != (None if value is None else os.fsdecode(value))

    handlers: dict[str, Callable[..., None]] = {
        "open": opened,
        "os.listdir": listed,
        "os.scandir": listed,
        "os.rename": changed,
        "os.remove": changed,
        "os.rmdir": changed,
        "os.truncate": changed,
        "os.mkdir": made_folder,
        "tempfile.mkstemp": made_temporary,
        "tempfile.mkdtemp": made_temporary,
        "pickle.find_class": unpickled,
        "sqlite3.connect": connected_to_sqlite,
        "socket.connect": connected,
        "os.putenv": set_variable,
        "os.unsetenv": set_variable,
        **dict.fromkeys(
            ("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.fork", "_winapi.CreateProcess"),
            started_process,
        ),
    }

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in handlers and not observer.paused:
            handlers[event](*arguments)

    sys.addaudithook(audit)


def _watch_path_tests() -> None:
    """No audit event covers `exists()` and its kin."""

    def tested(path: str) -> None:
        if not path.endswith(".py"):
            observer.read(f"touched:{path}")  # a C library may be about to read it
        elif not _called_from(_SOURCE_SHOWERS):
            observer.read(f"exists:{path}")

    def tested_without_following(path: str) -> None:
        """`resolve()` does so for every folder on the way, and `glob()` for a plain name."""
        try:
            mode = lstat(path).st_mode
        except (OSError, ValueError):
            mode = 0
        if not stat.S_ISDIR(mode) and not _called_from(_SOURCE_SHOWERS):
            observer.read(f"link:{path}" if stat.S_ISLNK(mode) else f"exists:{path}")

    def observing(test: Callable[..., Any], note: Callable[[str], None] = tested) -> Callable[..., Any]:
        @wraps(test)
        def observed(path: Any, *args: Any, **kwargs: Any) -> Any:
            if not observer.paused and kwargs.get("dir_fd") is None and (full := observer.path_of(path)):
                note(full)
            return test(path, *args, **kwargs)

        for supported in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if test in supported:
                supported.add(observed)
        return observed

    lstat = os.lstat
    os.stat, os.access, os.lstat = observing(os.stat), observing(os.access), observing(lstat, tested_without_following)
    globber = getattr(sys.modules.get("glob"), "_StringGlobber", None)
    if globber is not None and hasattr(globber, "lstat"):  # Python 3.13's Path.glob holds the original
        globber.lstat = staticmethod(os.lstat)
    if os.name == "nt":  # where these do not go through os.stat
        for name in ("exists", "isfile", "isdir"):
            setattr(os.path, name, observing(getattr(os.path, name)))


def _watch_environment() -> None:
    environ: Any = type(os.environ)
    get, iterate = environ.__getitem__, environ.__iter__
    # httpx and others have urllib scan every variable, only to find those that name a proxy.
    proxy_scan = ("urllib.request",)

    def get_observed(self: Any, key: Any) -> Any:
        if isinstance(key, str | bytes) and not observer.paused:
            name = os.fsdecode(key).upper() if os.name == "nt" else os.fsdecode(key)
            wanted = f"env:{name}" not in observer.target_reads and not is_shell_variable(name)
            if wanted and (name.lower().endswith("_proxy") or not _called_from(proxy_scan)):
                observer.read(f"env:{name}")
        return get(self, key)

    def iterate_observed(self: Any) -> Iterator[Any]:
        if not observer.paused and not _called_from(proxy_scan):
            observer.read("env:*")
        return iterate(self)  # type: ignore[no-any-return]

    environ.__getitem__, environ.__iter__ = get_observed, iterate_observed
