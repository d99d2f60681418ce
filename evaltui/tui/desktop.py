"""The user's editor and clipboard."""

import os
import shlex
import shutil
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from textual.app import SuspendNotSupported

from evaltui.core.errors import UsageError
from evaltui.tui.base_app import BaseDashboard

_GO_TO = {
    **dict.fromkeys(("code", "code-insiders", "codium", "cursor", "windsurf"), ("--goto", "{file}:{line}")),
    **dict.fromkeys(("subl", "zed", "hx", "helix"), ("{file}:{line}",)),
    **dict.fromkeys(("pycharm", "charm", "idea", "kate"), ("--line", "{line}", "{file}")),
    **dict.fromkeys(("notepad", "open", "xdg-open"), ("{file}",)),
}


def editor_command(file: str, line: int | None) -> list[str]:
    setting = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ""
    try:
        words = [word.strip('"') for word in shlex.split(setting, posix=os.name != "nt")]
    except ValueError as error:
        raise UsageError(f"The editor setting {setting!r} cannot be read: {error}.") from None
    words = words or [name for name in ("nano", "vi", "notepad") if shutil.which(name)][:1]
    if not words:
        raise UsageError("There is no editor. Set $VISUAL or $EDITOR.")
    patterns = _GO_TO.get(Path(words[0]).stem.lower(), ("+{line}", "{file}")) if line else ("{file}",)
    # An absolute path can never be taken for an option.
    arguments = [pattern.format(file=os.path.abspath(file), line=line) for pattern in patterns]
    return [shutil.which(words[0]) or words[0], *words[1:], *arguments]


def edit(app: BaseDashboard, file: str, line: int | None = None) -> None:
    try:
        if not os.path.isfile(file):
            raise UsageError(f"There is no file {file} here.")
        command = editor_command(file, line)
    except UsageError as error:
        app.say(str(error), "error")
        return
    app.in_editor = True
    try:
        with app.suspend():
            problem = _run(command)
    except SuspendNotSupported:
        problem = _run(command)
    finally:
        app.in_editor = False
    if problem:
        app.say(problem, "error")


def _run(command: list[str]) -> str | None:
    """Run the editor, and return any problem as text. An exception inside `suspend` would skip the resume."""
    try:
        code = subprocess.call(command)
    except OSError as error:
        return f"The editor {command[0]} did not start: {error.strerror}. Check $VISUAL and $EDITOR."
    return f"The editor exited with code {code}." if code else None


def open_text(app: BaseDashboard, text: str, suffix: str) -> None:
    """Open text in the editor. Its file is kept until exit, since an editor with a window reads it late."""
    try:
        app.scratch = app.scratch or tempfile.TemporaryDirectory(prefix="evaltui-", ignore_cleanup_errors=True)
        with tempfile.NamedTemporaryFile(suffix=suffix, dir=app.scratch.name, delete=False) as file:
            file.write(text.encode(errors="replace"))
    except OSError as error:
        app.say(f"A temporary file cannot be written: {error.strerror}.", "error")
    else:
        edit(app, file.name)


def copy(app: BaseDashboard, text: str) -> None:
    """Copy text through the terminal, which works over SSH, and through the system, for terminals that ignore it."""
    text = text.encode(errors="replace").decode()
    app.copy_to_clipboard(text)
    if not app.is_headless and "SSH_CONNECTION" not in os.environ:
        threading.Thread(target=_copy_natively, args=(text,), daemon=True).start()


def _copy_natively(text: str) -> None:
    import pyperclip

    with suppress(pyperclip.PyperclipException, OSError):
        pyperclip.copy(text)
