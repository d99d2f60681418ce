"""Runs a command in a pseudo-terminal, and reads what it draws. POSIX only."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time

_ESCAPES = re.compile(rb"\x1b\[[0-9;?<>=$]*[a-zA-Z]")


class Terminal:
    def __init__(self, command, cwd, environment, size=(120, 36)):
        self.master, self.slave = os.openpty()
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
        self.modes = termios.tcgetattr(self.slave)
        self.raw = bytearray()
        self._mark = 0
        own = {name: value for name, value in environment.items() if name not in ("COLUMNS", "LINES", "NO_COLOR")}
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            command,
            cwd=cwd,
            env=own | {"TERM": "xterm-256color", "COLORTERM": "truecolor"},
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            start_new_session=True,
        )

    def read(self, timeout):
        """Whether anything came."""
        if ready := select.select([self.master], [], [], timeout)[0]:
            self.raw += os.read(self.master, 1 << 16)
        return bool(ready)

    def forget(self):
        """Later calls of `expect` look only at what is drawn from now on."""
        while self.read(0):
            pass
        self._mark = len(self.raw)

    def expect(self, pattern, timeout=60):
        """Wait until text that matches is drawn."""
        deadline = time.monotonic() + timeout
        while not (
            found := re.search(pattern, text := _ESCAPES.sub(b"", self.raw[self._mark :]).decode(errors="ignore"))
        ):
            assert time.monotonic() < deadline, f"{pattern!r} was never drawn. The last output: {text[-3000:]}"
            self._mark = max(self._mark, len(self.raw) - 20_000)
            assert self.read(0.05) or self.process.poll() is None, f"it ended before {pattern!r}: {text[-3000:]}"
        return found

    def type(self, keys):
        os.write(self.master, keys.encode())

    def wait(self, timeout=30):
        deadline = time.monotonic() + timeout
        while self.read(0.01) or self.process.poll() is None:
            assert time.monotonic() < deadline, "the command never ended"
        return self.process.returncode

    @property
    def restored(self):
        """Back on the main screen, with a cursor, no mouse reports, and the modes that it began with."""
        pairs = ((b"?1049h", b"?1049l"), (b"?25l", b"?25h"), (b"?1000h", b"?1000l"))
        undone = all(self.raw.rfind(on) <= self.raw.rfind(off) for on, off in pairs)
        return undone and termios.tcgetattr(self.slave) == self.modes

    def hang_up(self):
        os.close(self.master)
        self.master = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.slave)
        if self.master is not None:
            os.close(self.master)
