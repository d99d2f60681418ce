"""Runs the real `evaltui` command in a temporary project."""

import json
import os
import queue
import subprocess
import sys
import textwrap
import threading
import time
from dataclasses import dataclass
from pathlib import Path

COMMAND = [sys.executable, "-m", "evaltui"]
_FOREIGN = ("OPENAI_", "ANTHROPIC_", "GITHUB_", "FORCE_COLOR", "PYTHONDONTWRITEBYTECODE", "PYTEST_")


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


@dataclass
class Finished:
    code: int
    stdout: str
    stderr: str
    report: dict | None

    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def suite(self):
        return self.report["suites"][0]


class Project:
    def __init__(self, root, environment=None):
        self.root = Path(root) / "project"
        self.root.mkdir(exist_ok=True)
        self.outside = Path(root)  # for files that no suite should depend on
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(_FOREIGN)}
        self.environment.update(environment or {})

    def write(self, name, text):
        """Saves by rename, as many editors do, so that no half-written file is seen."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.outside / "draft"
        draft.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        draft.replace(path)
        return path

    def edit(self, name, old, new):
        text = (self.root / name).read_text(encoding="utf-8")
        assert old in text, f"{old!r} is not in {name}"
        self.write(name, text.replace(old, new))

    def start(self, *arguments, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [*COMMAND, *map(str, arguments)], cwd=self.root, env=self.environment, encoding="utf-8", **streams | options
        )

    def command(self, *arguments):
        with self.start(*arguments) as process:
            try:
                stdout, stderr = process.communicate(timeout=120)
            finally:
                process.kill()
        return Finished(process.returncode, stdout, stderr, None)

    def run(self, *arguments):
        """One headless run, with its JSON report."""
        report = self.outside / "report.json"
        report.unlink(missing_ok=True)
        finished = self.command("--headless", "--json", report, *arguments)
        finished.report = json.loads(report.read_bytes()) if report.exists() else None
        return finished

    def watch(self, *arguments):
        return Watching(self, arguments)


class Watching:
    """`evaltui --headless --watch`. `next()` waits for the end of its next round."""

    def __init__(self, project, arguments):
        self._report = project.outside / "watched.json"
        self.process = project.start(
            "--headless", "--watch", "--json", self._report, *arguments, stderr=subprocess.STDOUT
        )
        self._rounds = queue.Queue()
        self._lines = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self._lines.append(line)
            if line.startswith("Watching for changes"):
                report = json.loads(self._report.read_bytes())
                self._rounds.put(Finished(report["exit_code"], "".join(self._lines), "", report))
                self._lines = []

    def next(self, timeout=30):
        try:
            return self._rounds.get(timeout=timeout)
        except queue.Empty:
            raise AssertionError(f"no round ended. Output since the last: {''.join(self._lines)}") from None

    def until(self, condition):
        while not condition(finished := self.next()):
            pass
        return finished

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
        self._reader.join()
        self.process.stdout.close()
