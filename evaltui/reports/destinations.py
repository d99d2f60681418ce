"""Writes a report file so that a reader sees the old one or the new one, and never a part."""

import errno
import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress

PathLike = str | os.PathLike[str]


def write_file(path: PathLike, chunks: Iterable[bytes]) -> None:
    """Replace the file, or the one that a link points at. A device, a pipe or our own output is written to instead."""
    if (descriptor := own_stream(path)) is not None:
        sys.stdout.flush()
        sys.stderr.flush()
        with open(descriptor, "wb", closefd=False) as stream:
            stream.writelines(chunks)
        return
    if is_special(path):
        with open(path, "wb") as stream:
            stream.writelines(chunks)
        return
    target = os.path.realpath(path)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    temporary = _temporary_in(os.path.dirname(target))
    try:
        with open(temporary, "xb") as stream:
            stream.writelines(chunks)
        with suppress(OSError):
            os.chmod(temporary, stat.S_IMODE(os.stat(target).st_mode))
        os.replace(temporary, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


def check_writable(path: str) -> None:
    """Raise the `OSError` that writing would, leaving nothing behind."""
    if own_stream(path) is not None:
        return
    if os.path.isdir(path) or path.endswith(("/", os.sep)):
        raise IsADirectoryError(errno.EISDIR, "it is a folder")
    with suppress(FileNotFoundError):
        os.stat(path)  # a name that is too long, or a loop of links
        if not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, "it is read-only")
    if is_special(path):
        return
    folder = os.path.dirname(os.path.realpath(path))
    while not os.path.exists(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    probe = _temporary_in(folder)
    open(probe, "xb").close()
    os.unlink(probe)


def own_stream(path: PathLike) -> int | None:
    """Return the descriptor, 1 or 2, whose output goes to the path. After a redirection that may be a plain file."""
    if path == "-":
        return 1
    for descriptor in (1, 2):
        with suppress(OSError):
            found = os.stat(path)
            if found.st_ino and os.path.samestat(found, os.fstat(descriptor)):
                return descriptor
    return None


def is_special(path: PathLike) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


def same_place(first: str, second: str) -> bool:
    return os.path.normcase(os.path.realpath(first)) == os.path.normcase(os.path.realpath(second))


def _temporary_in(folder: str) -> str:
    return os.path.join(folder, f".evaltui-{os.urandom(6).hex()}.tmp")
