"""A dependency is named "kind:subject", and its signature changes when it does.

file      a file that was read, by content
touched   a file that was only tested for, or named by `depends_on`, by content; Python cannot see who writes it
exists    a path, by whether it is a file, a folder or missing
link      a symbolic link, by where it points
list      a folder, by its names
code      a module imported during the run, by its syntax tree
env       an environment variable, by a hash of its value; "env:*" is all of them
packages  a folder of installed packages, by their names, versions and times of installation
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
        if kind == "link":
            return hash_of(os.fsencode(os.readlink(subject)))
        if kind == "packages":  # a package can be installed again under the same version
            with os.scandir(subject) as entries:
                found = [(each.name, _installed_at(each)) for each in entries if each.name != "__pycache__"]
            return hash_of(ascii(sorted(found)).encode())
        if kind == "list":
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
    return code_signature(content) if kind == "code" else hash_of(content)


def _installed_at(entry: os.DirEntry[str]) -> int:
    return entry.stat(follow_symlinks=False).st_mtime_ns if entry.name.endswith((".dist-info", ".pth")) else 0


def _of_variable(name: str, environment: Mapping[str, str]) -> str:
    if name == "*":
        return hash_of(ascii(sorted(pair for pair in environment.items() if not is_shell_variable(pair[0]))).encode())
    return hash_of(ascii(environment[name]).encode()) if name in environment else MISSING


def code_signature(source: bytes) -> str:
    import ast

    try:
        return hash_of(ascii(ast.dump(ast.parse(source))).encode())
    except (SyntaxError, ValueError, RecursionError):
        return hash_of(source)


def describe_change(dependency: str, before: str, after: str) -> str:
    """Such as "prompt.md changed"."""
    from evaltui.core.locations import display_path

    kind, subject = split(dependency)
    if kind == "env":
        return f"${subject} changed" if subject != "*" else "the environment changed, and all of it is read"
    if kind == "packages":
        return "the installed packages changed"
    shown = "the working directory" if subject == os.getcwd() else display_path(subject)
    if MISSING in (before, after):
        return f"{shown} {'appeared' if before == MISSING else 'was deleted'}"
    return f"the files in {shown} changed" if kind == "list" else f"{shown} changed"
