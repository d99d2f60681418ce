"""Lists a project's files, and says which of them are no input of any run."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from evaltui.core.lazy import lazy_pattern
from evaltui.core.locations import display_path
from evaltui.core.settings import Settings
from evaltui.store.database import FOLDER
from evaltui.store.outputs import REPORT, WRITING, OutputStore

Stamp = tuple[int, int, int]  # it changes whenever the file is written or replaced
FOLDER_STAMP: Stamp = (0, 0, 0)
_TOOL_FOLDERS = frozenset({".git", ".hg", ".svn", ".idea", ".vscode", ".tox", "node_modules", "site-packages"})
_MARKS_OF_TOOL_FOLDERS = frozenset({"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"})
_LITTER = lazy_pattern(
    rf"^(__pycache__|{re.escape(FOLDER)}|\.DS_Store|\.gitattributes|\.coverage|4913|\.#.*|#.*#)$"
    r"|(\.sw[a-px]|~|___jb_\w+___|\.tmp|-shm|-journal|\.labels\.jsonl)$"
)
_LOG = lazy_pattern(r"(\.log(\.[\w-]+)?|[/\\]nohup\.out|[/\\]logs?[/\\][^/\\]+(?<!\.py))$")


def is_litter(name: str) -> bool:
    """Whether a file or folder of this name is the bookkeeping of an editor, Python, SQLite or evaltui."""
    return _LITTER.search(name) is not None


def is_log(path: str) -> bool:
    return _LOG.search(os.sep + display_path(path)) is not None  # the project itself may be in a folder named "logs"


def output_files(settings: Settings, root: str) -> list[str]:
    """List the files that evaltui writes after a run."""
    paths = (*settings.reports.values(), settings.record)
    return [os.path.normpath(os.path.join(root, path)) for path in paths if path]


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_ctime_ns if os.name != "nt" else status.st_mtime_ns, status.st_size, status.st_ino


def stamp_at(path: str) -> Stamp | None:
    try:
        return FOLDER_STAMP if os.path.isdir(path) else stamp_of(os.stat(path))
    except (OSError, ValueError):
        return None


def is_run_output(path: str, store: OutputStore) -> bool:
    """Whether a file is as some run left it, in this process or another, or a run is writing it now."""
    return store.written_stamp(path) in (WRITING, REPORT, str(stamp_at(path)))


def scan(root: str) -> Iterator[tuple[str, Stamp]]:
    """Yield a folder and all that is in it, dot-files too. Environments, caches and litter are left out."""
    folders = [] if os.path.basename(root) in _TOOL_FOLDERS else [root]
    for folder in folders:
        try:
            entries = [entry for entry in os.scandir(folder) if entry.name not in _TOOL_FOLDERS]
        except OSError:
            continue
        if folder != os.getcwd() and any(entry.name in _MARKS_OF_TOOL_FOLDERS for entry in entries):
            continue
        yield folder, FOLDER_STAMP
        for entry in entries:
            with suppress(OSError):
                if is_litter(entry.name):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    yield entry.path, stamp_of(entry.stat())


def fixed_part(pattern: str) -> str:
    """Return a glob's path up to its first wildcard."""
    while any(mark in pattern for mark in "*?[") and not os.path.exists(pattern):
        pattern = os.path.dirname(pattern)
    return pattern


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Whether one of these folders holds the path, or one of these files or globs is it."""
    return any(
        (path + os.sep).startswith(pattern + os.sep)
        or any(fnmatchcase(path, pattern.replace(f"**{os.sep}", "*") + tail) for tail in ("", f"{os.sep}*"))
        for pattern in patterns
    )
