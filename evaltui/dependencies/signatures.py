"""A dependency is named "kind:subject", and its signature changes when it does.

file      a file that was read, by content
touched   a file that was only tested for, or named by `depends_on`, by content; Python cannot see who writes it
exists    a path, by whether it is a file, a folder or missing
list      a folder, by its names
code      a module imported during the run, by its syntax tree
env       an environment variable, by a hash of its value; "env:*" is all of them
packages  a folder of installed packages, by their names and versions
"""

import os
import re
import stat
from collections.abc import Mapping
from hashlib import blake2b

MISSING = "missing"
_MAX_HASHED_BYTES = 4_000_000  # larger files go by size and time
_EDITOR_LITTER = re.compile(r"^(__pycache__|\.evaltui|\.DS_Store|4913|\.#.*|#.*#)$|(\.sw[a-px]|~|___jb_\w+___|\.tmp)$")
# These differ between two shells of one user, and say nothing about a suite.
_SHELL_VARIABLE = re.compile(r"(_|SHLVL|OLDPWD|WINDOWID|COLUMNS|LINES|(TMUX|SSH_|TERM_|ITERM_|VSCODE_|XDG_SESSION).*)$")


def hash_of(data: bytes) -> str:
    return blake2b(data, digest_size=12).hexdigest()


def is_shell_variable(name: str) -> bool:
    return _SHELL_VARIABLE.match(name) is not None


def split(dependency: str) -> tuple[str, str]:
    kind, _, subject = dependency.partition(":")
    return kind, subject


def signature(dependency: str, environment: Mapping[str, str]) -> str:
    kind, subject = split(dependency)
    if kind == "env":
        return _of_variable(subject, environment)
    try:
        if kind in ("list", "packages"):
            wanted = (name for name in os.listdir(subject) if not _EDITOR_LITTER.search(name))
            return hash_of(os.fsencode("/".join(sorted(wanted))))
        status = os.stat(subject)
        if not stat.S_ISREG(status.st_mode):
            return "folder" if stat.S_ISDIR(status.st_mode) else "special"
        if kind == "exists":
            return "file"
        if status.st_size > _MAX_HASHED_BYTES:
            return f"{status.st_size}@{status.st_mtime_ns}"
        with open(subject, "rb") as file:
            content = file.read()
    except (FileNotFoundError, NotADirectoryError):
        return MISSING
    except (OSError, ValueError):
        return "unreadable"
    return _of_code(content) if kind == "code" else hash_of(content)


def _of_variable(name: str, environment: Mapping[str, str]) -> str:
    if name == "*":
        return hash_of(ascii(sorted(pair for pair in environment.items() if not is_shell_variable(pair[0]))).encode())
    return hash_of(ascii(environment[name]).encode()) if name in environment else MISSING


def _of_code(source: bytes) -> str:
    import ast

    try:
        return hash_of(ascii(ast.dump(ast.parse(source))).encode())
    except (SyntaxError, ValueError, RecursionError):
        return hash_of(source)


def describe_change(dependency: str, before: str, after: str) -> str:
    """Such as "prompt.md changed"."""
    from evaltui.base.locations import display_path

    kind, subject = split(dependency)
    if kind == "env":
        return "the environment changed" if subject == "*" else f"${subject} changed"
    if kind == "packages":
        return "the installed packages changed"
    shown = "the working directory" if subject == os.getcwd() else display_path(subject)
    if MISSING in (before, after):
        return f"{shown} {'appeared' if before == MISSING else 'was deleted'}"
    return f"the files in {shown} changed" if kind == "list" else f"{shown} changed"
