"""Puts the terminal right after `kill -9` or a crash of the dashboard, when this process no longer can."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# Off: the keyboard protocol, mouse, focus and resize reports, bracketed paste, the other screen. On: wrapping, cursor.
_RESET = "\x1b[<u" + "".join(f"\x1b[?{mode}l" for mode in (1000, 1003, 1006, 1015, 1016, 1004, 2048, 2004, 1049))
_RESET += "\x1b[?7h\x1b[?25h"
# It waits for a line. If its input ends without one, the dashboard is gone.
_SCRIPT = 'exec 3>&1; modes=$(stty -g <&3); read -r _ || { printf %s "$1"; stty "$modes" <&3; }'


@contextmanager
def guarding_terminal() -> Iterator[None]:
    if not os.path.exists("/bin/sh"):
        yield
        return
    command = ["/bin/sh", "-c", _SCRIPT, "evaltui-terminal-guard", _RESET]
    # In a session of its own, so that a signal to the dashboard's process group spares it.
    guard = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True)
    try:
        yield
    finally:
        with suppress(OSError):
            guard.communicate(b"\n")
