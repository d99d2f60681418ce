"""One `evaltui` command, in a pipe or on a terminal, with the processes that it starts."""

import os
import re
import subprocess
import termios
import threading
from contextlib import suppress

import psutil

_ON_BY_DEFAULT = {"7", "25"}  # line wrap and the cursor


class Command:
    def __init__(self, project, arguments, *, terminal):
        self._chunks = []
        self._reading, self._writing = os.openpty() if terminal else os.pipe()
        self._modes = None
        if terminal:
            termios.tcsetwinsize(self._writing, (40, 160))
            self._modes = termios.tcgetattr(self._writing)
        stdin = self._writing if terminal else subprocess.DEVNULL
        self.process = project.start(
            *arguments, stdin=stdin, stdout=self._writing, stderr=self._writing, start_new_session=True
        )
        self._parent = psutil.Process(self.process.pid)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with suppress(OSError):  # how a terminal says that it has closed
            while chunk := os.read(self._reading, 65536):
                self._chunks.append(chunk)

    @property
    def screen(self):
        return b"".join(self._chunks).decode(errors="replace")

    @property
    def ended(self):
        return self.process.poll() is not None

    def press(self, key):
        os.write(self._reading, key.encode())

    def find(self, role):
        """Where nothing is forked, the fork server is the worker."""
        if role == "parent":
            return self._parent
        with suppress(psutil.Error):
            for server in self._parent.children():
                if "evaltui.worker.fork_server" in " ".join(server.cmdline()):
                    if role == "fork server" or server.num_threads() > 1:
                        return server
                    return next(iter(server.children()), None)
        return None

    def close(self):
        """Returns what was left changed in the terminal."""
        self.process.kill()
        self.process.wait()
        changed = ["line settings"] if self._modes and termios.tcgetattr(self._writing) != self._modes else []
        os.close(self._writing)
        self._reader.join(30)
        os.close(self._reading)
        screen = self.screen
        switches = re.findall(r"\x1b\[\?([\d;]+)([hl])", screen)
        is_on = {mode: switch == "h" for modes, switch in switches for mode in modes.split(";")}
        changed += [f"mode {mode}" for mode, on in is_on.items() if on != (mode in _ON_BY_DEFAULT)]
        if re.findall(r"\x1b\[([<>])\d*u", screen)[-1:] == [">"]:
            changed.append("keyboard protocol")
        return changed


def processes_in(folder):
    """Those of one round, whoever their parent is by now."""
    return [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == os.path.realpath(folder)]
