"""Connects an `Observer` to everything through which Python code can see the world. There is no way back."""

from __future__ import annotations

import os
import sqlite3
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from typing import Any

from evaltui.context.call import current
from evaltui.core import secrets
from evaltui.core.locations import display_path, is_users, stack
from evaltui.observe.descriptors import path_in_folder
from evaltui.observe.importing import watch_imports
from evaltui.observe.observer import Observer, in_scorer, loading_file
from evaltui.observe.project_files import is_log
from evaltui.observe.signatures import Dependency, is_shell_variable

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_IGNORES_CONTENT = os.O_WRONLY | os.O_TRUNC | os.O_EXCL
_SQL_WRITES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
# Modules that look around for Python's or evaltui's own ends, not for the suite's.
_SEARCHERS = ("importlib._bootstrap", "_frozen_importlib", "importlib.metadata", "importlib_metadata", "zipimport")
_SOURCE_SHOWERS = (
    "traceback",
    "warnings",
    "evaltui.results.failures",
    "evaltui.scorers.lambda_words",
    "evaltui.suites.",
)
_MACHINE_PROBES = ("platform", "ctypes.util", "uuid")
_LOGGERS = ("logging", "loguru")
_PROXY_SCAN = ("urllib.request",)  # it reads every variable, only to find those that name a proxy

observer: Observer  # the one that the hooks report to


def install(new: Observer) -> None:
    """Start observing. A second observer takes over from the first, with what that one saw."""
    global observer
    if "observer" in globals():
        earlier, observer = observer, new
        new.inherit(earlier)
        return
    observer = new
    secrets.watch_process()
    sys.addaudithook(_audit)
    _watch_opens_in_folders()
    _watch_path_tests()
    _watch_sql()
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


def _accessed(action: str, path: str | None = None, *, only_reads: bool = False) -> None:
    """Report that the user's own code reaches out of the process, unless it does so in a target call."""
    if observer.on_scorer_access is None or not (in_scorer() or current.get() is None):
        return
    if _called_from(("evaltui.llm.", *_SEARCHERS, *_SOURCE_SHOWERS)):
        return
    if any(is_users(frame.f_code.co_filename) for frame in stack()) and loading_file() in (None, _MAIN):
        with observer.pause():
            observer.on_scorer_access(
                f"{action} {display_path(path)}" if path else action, path if only_reads else None
            )


_MAIN = getattr(sys.modules["__main__"], "__file__", "<string>")  # always on the main thread's stack


def _opened(given: object, mode: object, flags: int) -> None:
    if (path := observer.path_of(given)) is None:
        return
    _accessed("opens", path, only_reads=not flags & _WRITES)
    if flags & _WRITES and is_log(path) and _called_from(_LOGGERS):
        observer.before_logging(path)
    elif flags & _WRITES:
        observer.before_write(path)
    if not flags & _IGNORES_CONTENT and not (path.endswith(".py") and _called_from(_SOURCE_SHOWERS)):
        observer.read("file", path)
    if flags & _WRITES:
        observer.wrote(path)


def _listed(given: object) -> None:
    if isinstance(given, int):
        given = None if _called_from(("shutil",)) else path_in_folder("", given)  # rmtree lists only to delete
        if given is None:
            return
    if (path := observer.path_of("." if given is None else given)) and not _called_from(_SEARCHERS):
        _accessed("lists", path)
        observer.read("list", path)


def _changed(given: object, folder: int | None = None) -> None:
    if path := observer.path_of(path_in_folder(given, folder)):
        _accessed("changes", path)
        observer.before_write(path)
        observer.wrote(path)


def _renamed(source: object, destination: object, source_folder: int | None, destination_folder: int | None) -> None:
    _changed(source, source_folder)
    _changed(destination, destination_folder)


def _made_folder(given: object, mode: int, folder: int | None) -> None:
    with observer.pause():
        if (path := observer.path_of(path_in_folder(given, folder))) and not os.path.lexists(path):
            observer.wrote(path)


def _made_temporary(given: object) -> None:
    if path := observer.path_of(given):
        with observer.pause():
            observer.temporary.update((path, os.path.realpath(path)))
        observer.wrote(path)


def _database_path(given: object) -> str | None:
    if isinstance(given, str) and given.startswith("file:"):
        from urllib.parse import unquote, urlsplit

        given = ":memory:" if "mode=memory" in given else unquote(urlsplit(given).path)
    return None if given in ("", ":memory:") else observer.path_of(given)


def _connected_to_sqlite(given: object) -> None:
    path = _database_path(given)
    if path is None and not str(given).startswith("file:"):
        return
    _accessed("opens the database", path)
    observer.had_effect()
    if path is None:
        return
    if may_write := "mode=ro" not in str(given) and "immutable=1" not in str(given):
        observer.before_write(path)
    observer.read("file", path)
    with observer.pause():  # rows may wait in the log, which is empty or missing while there are none
        is_new, has_log = not os.path.exists(path), os.path.isfile(f"{path}-wal") and os.path.getsize(f"{path}-wal")
    if has_log:
        observer.read("file", f"{path}-wal")
    elif not observer.is_temporary(path):
        observer.note(Dependency("file", f"{path}-wal"))
    if is_new:
        observer.wrote(path)
    elif has_log and may_write:  # even a reader may move the log's rows into the database
        observer.wrote(path)
        observer.wrote(f"{path}-wal")


def _started_process(*arguments: object) -> None:
    if not _called_from(_MACHINE_PROBES):
        _accessed("starts a process")
        observer.had_effect()
        observer.started_subprocess = True
        observer.on_start_process()
        observer.read("env", "*")
        for word in (word for argument in arguments[:2] if isinstance(argument, list | tuple) for word in argument):
            with observer.pause():
                path = observer.path_of(word)
                is_file = path is not None and os.path.isfile(path)
            if path and is_file:
                observer.read("named", path)


def _connected(socket: object, address: object) -> None:
    if context := current.get():
        context.used_network = True
    _accessed("opens a connection")
    observer.had_effect()
    is_local = isinstance(address, tuple) and str(address[0]).startswith(("127.", "::1", "localhost", "0.0.0.0"))
    if isinstance(address, tuple) and is_local and not in_scorer():
        observer.local_ports.add(address[1])


def _loaded_native_code(name: object) -> None:
    if (name and is_users(loading_file() or "<")) or current.get():
        observer.uses_native_code = True


def _set_variable(name: str | bytes, value: str | bytes | None = None) -> None:
    importing = loading_file()
    if importing is None or is_users(importing):
        observer.had_effect()
        before = observer.environment.get(os.fsdecode(name))
        observer.changed_environment |= before != (None if value is None else os.fsdecode(value))


_HANDLERS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "os.mkdir": _made_folder,
    "os.rename": _renamed,
    "os.truncate": lambda given, length: _changed(given),
    "sqlite3.connect": _connected_to_sqlite,
    "socket.connect": _connected,
    "ctypes.dlopen": _loaded_native_code,
    **dict.fromkeys(("os.listdir", "os.scandir"), _listed),
    **dict.fromkeys(("os.remove", "os.rmdir"), _changed),
    **dict.fromkeys(("tempfile.mkstemp", "tempfile.mkdtemp"), _made_temporary),
    **dict.fromkeys(("os.putenv", "os.unsetenv"), _set_variable),
    **dict.fromkeys(
        ("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.fork", "_winapi.CreateProcess"),
        _started_process,
    ),
}


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _HANDLERS and not observer.paused:
        _HANDLERS[event](*arguments)


def _watch_sql() -> None:
    """Tell a database that is written from one that is only read, which the audit event cannot."""
    connect = sqlite3.connect

    @wraps(connect)
    def observed(database: Any, *args: Any, **kwargs: Any) -> Any:
        connection = connect(database, *args, **kwargs)
        if observer.paused or (path := _database_path(database)) is None:
            return connection

        def authorize(action: int, table: str | None, *_: object) -> int:
            if action in _SQL_WRITES and not str(table).startswith("sqlite_"):
                observer.wrote(path)
                observer.wrote(f"{path}-wal")
            elif action == sqlite3.SQLITE_ATTACH:
                _connected_to_sqlite(table or "")
            return sqlite3.SQLITE_OK

        connection.set_authorizer(authorize)
        return connection

    sqlite3.connect = sqlite3.dbapi2.connect = observed


def _tested(path: str) -> None:
    if not _called_from((*_SOURCE_SHOWERS, *_SEARCHERS)):
        _accessed("looks for", path, only_reads=True)
        if path.endswith(".py"):  # `inspect` gets a source from linecache, which only tests a file that it has read
            observer.read("file" if _called_from(("linecache",)) else "exists", path)
        else:
            observer.read("named", path)


def _tested_without_following(path: str) -> None:
    """Note a file that `resolve()` passes on its way, or that `glob()` tests for by a plain name."""
    mode = 0
    with observer.pause(), suppress(OSError, ValueError):
        mode = os.lstat(path).st_mode
    if not stat.S_ISDIR(mode) and not _called_from(_SOURCE_SHOWERS):
        _accessed("looks for", path, only_reads=True)
        observer.read("link" if stat.S_ISLNK(mode) else "exists", path)


def _in_place_of(original: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    for supported in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        if original in supported:
            supported.add(wrapper)
    return wrapper


def _watch_opens_in_folders() -> None:
    """Wrap `os.open`, whose audit event leaves out the `dir_fd` that the path is relative to."""
    open_file = os.open

    @wraps(open_file)
    def observed(path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
        if dir_fd is None or observer.paused:
            return open_file(path, flags, mode, dir_fd=dir_fd)
        _opened(path_in_folder(path, dir_fd), None, flags)
        with observer.pause():
            return open_file(path, flags, mode, dir_fd=dir_fd)

    os.open = _in_place_of(open_file, observed)


def _watch_path_tests() -> None:
    """Wrap `exists()` and its kin, which no audit event covers."""

    def observing(test: Callable[..., Any], note: Callable[[str], None] = _tested) -> Callable[..., Any]:
        @wraps(test)
        def observed(path: Any, *args: Any, **kwargs: Any) -> Any:
            if not observer.paused and (full := observer.path_of(path_in_folder(path, kwargs.get("dir_fd")))):
                note(full)
            return test(path, *args, **kwargs)

        return _in_place_of(test, observed)

    os.stat, os.access = observing(os.stat), observing(os.access)
    os.lstat = observing(os.lstat, _tested_without_following)
    globber = getattr(sys.modules.get("glob"), "_StringGlobber", None)
    if globber is not None and hasattr(globber, "lstat"):  # Python 3.13's Path.glob holds the original
        globber.lstat = staticmethod(os.lstat)
    if os.name == "nt":  # where these do not go through os.stat
        for name in ("exists", "isfile", "isdir"):
            setattr(os.path, name, observing(getattr(os.path, name)))


def _watch_environment() -> None:
    environ: Any = type(os.environ)
    get, iterate = environ.__getitem__, environ.__iter__

    def get_observed(self: Any, key: Any) -> Any:
        if isinstance(key, str | bytes) and not observer.paused:
            name = os.fsdecode(key).upper() if os.name == "nt" else os.fsdecode(key)
            noted = observer.signatures if in_scorer() else observer.target_reads
            wanted = ("env", name) not in noted and not is_shell_variable(name)
            if wanted and (name.lower().endswith("_proxy") or not _called_from(_PROXY_SCAN)):
                observer.read("env", name)
        return get(self, key)

    def iterate_observed(self: Any) -> Iterator[Any]:
        if not observer.paused and not _called_from(_PROXY_SCAN):
            observer.read("env", "*")
        return iterate(self)  # type: ignore[no-any-return]

    environ.__getitem__, environ.__iter__ = get_observed, iterate_observed
