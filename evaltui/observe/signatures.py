"""The things that a suite can depend on. Each has a signature, which changes when the thing does."""

import os
import stat
from collections.abc import Mapping
from functools import cache
from hashlib import blake2b
from typing import Literal, NamedTuple

from evaltui.core.lazy import lazy_pattern
from evaltui.core.locations import display_path
from evaltui.core.shared_files import open_shared
from evaltui.observe.project_files import Stamp, is_litter, stamp_of

MISSING = "missing"
_MAX_HASHED_BYTES = 4_000_000  # larger files go by their stamp
# These differ between two shells of one user, and say nothing about a suite.
_SHELL_VARIABLE = lazy_pattern(
    r"(_|PATH|SHLVL|OLDPWD|WINDOWID|COLUMNS|LINES|(TMUX|SSH_|TERM_|ITERM_|VSCODE_|XDG_SESSION).*)$"
)

DependencyKind = Literal[
    "file",  # that Python read, by content
    "named",  # a file that the code names or tests for, by content: a C library or a child process may read it
    "exists",  # a path, by whether it is a file, a folder or missing
    "link",  # a symbolic link, by where it points
    "list",  # a folder, by its names
    "code",  # a module, by its syntax tree
    "env",  # an environment variable, or "*" for all
    "packages",  # a folder of installed packages, by their names and times of installation
]


class Dependency(NamedTuple):
    kind: DependencyKind
    subject: str  # an absolute path, or the name of a variable


def hash_of(data: bytes) -> str:
    return blake2b(data, digest_size=12).hexdigest()


def is_shell_variable(name: str) -> bool:
    return _SHELL_VARIABLE.match(name) is not None


class Signatures(dict[Dependency, str]):
    """Signatures as they are now, each worked out when it is first looked up."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment

    def __missing__(self, dependency: Dependency) -> str:
        return self.setdefault(dependency, signature(dependency, self._environment))


def signature(dependency: Dependency, environment: Mapping[str, str]) -> str:
    kind, subject = dependency
    if dependency == ("env", "*"):
        return hash_of(ascii(sorted(pair for pair in environment.items() if not is_shell_variable(pair[0]))).encode())
    if kind == "env":
        return hash_of(ascii(environment[subject]).encode()) if subject in environment else MISSING
    try:
        return _of_path(kind, subject)
    except (FileNotFoundError, NotADirectoryError):
        return MISSING
    except (OSError, ValueError):
        return "unreadable"


def _of_path(kind: DependencyKind, path: str) -> str:
    if kind == "link":
        return hash_of(os.fsencode(os.readlink(path)))
    if kind == "packages":
        return _of_packages(path, stamp_of(os.stat(path)))
    if kind == "list":
        return hash_of(os.fsencode("/".join(sorted(name for name in os.listdir(path) if not is_litter(name)))))
    if path.endswith("-shm") and os.path.exists(path.removesuffix("-shm")):  # SQLite changes it even to read
        return MISSING
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        return "folder" if stat.S_ISDIR(status.st_mode) else "special"
    if kind == "exists":
        return "file"
    if not status.st_size and path.endswith("-wal"):  # SQLite makes and removes an empty log as it pleases
        return MISSING
    if status.st_size > _MAX_HASHED_BYTES:
        return str(stamp_of(status))
    with open_shared(path) as file:
        content = file.read()
    return _of_code(content) if kind == "code" else hash_of(content)


@cache
def _of_packages(folder: str, stamp: Stamp) -> str:
    """Hash a folder of installed packages, once for each stamp. One can be installed again under the same version."""
    names = [name for name in sorted(os.listdir(folder)) if name != "__pycache__"]
    times = [os.lstat(f"{folder}/{name}").st_mtime_ns for name in names if name.endswith((".dist-info", ".pth"))]
    return hash_of(ascii([names, times]).encode())


def _of_code(source: bytes) -> str:
    import ast  # the parent of a plain run needs it for nothing else

    try:
        return hash_of(ascii(ast.dump(ast.parse(source))).encode())
    except (SyntaxError, ValueError, RecursionError):
        return hash_of(source)


def describe_change(dependency: Dependency, before: str, after: str) -> str:
    """Put a change into words, such as "prompt.md changed"."""
    kind, subject = dependency
    if kind == "env":
        return f"${subject} changed" if subject != "*" else "the environment changed, and all of it is read"
    if kind == "packages":
        return "the installed packages changed"
    shown = "the working directory" if subject == os.getcwd() else display_path(subject)
    if MISSING in (before, after):
        return f"{shown} {'appeared' if before == MISSING else 'was deleted'}"
    return f"the files in {shown} changed" if kind == "list" else f"{shown} changed"
