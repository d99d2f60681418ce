"""From saving a threshold to the new verdict on a terminal, and what watching costs while idle and over time."""

import os
import pty
import re
import select
import statistics
import subprocess
import time
from contextlib import contextmanager
from itertools import cycle

from tests.benchmarks.peers import set_up
from tests.benchmarks.rig import Workload, family, kill_family, megabytes, print_table

SMALL = Workload(12, judge=True)
# The file with the threshold, and the text that ends a round.
TOOLS = {"evaltui": ("evaltui_bench.py", b"Watching for changes"), "promptfoo": ("config.json", b"Duration: ")}
WITH_CLIENT = "from openai import OpenAI\n\nclient = OpenAI()\n"


class Watched:
    def __init__(self, process, terminal, file, last_words):
        self.process, self._terminal, self._file, self._last_words = process, terminal, file, last_words
        self._thresholds = cycle(range(1, 10))

    def wait_for_round(self):
        seen = b""
        while self._last_words not in seen:
            assert select.select([self._terminal], [], [], 60)[0], f"no round ended: {seen[-1000:]}"
            seen += os.read(self._terminal, 65536)
        return seen

    def rest(self, seconds):
        until = time.perf_counter() + seconds
        while (left := until - time.perf_counter()) > 0:
            if select.select([self._terminal], [], [], left)[0]:
                os.read(self._terminal, 65536)

    def write(self, text):
        """Save the file. Returns the seconds until the round's end, and what the round printed."""
        started = time.perf_counter()
        self._file.write_text(text)
        seen = self.wait_for_round()
        return time.perf_counter() - started, seen

    def save(self):
        text = re.sub(r'(LEAST = |"threshold": )0\.\d+', rf"\g<1>0.{next(self._thresholds)}1", self._file.read_text())
        seconds, seen = self.write(text)
        assert b"Watching" not in self._last_words or b"outputs reused" in seen, seen
        return seconds


def watched(tool, home, workload, mock, prefix="", other_files=0):
    command, folder, environment = set_up(tool, home, workload, mock)
    file = folder / TOOLS[tool][0]
    file.write_text(prefix + file.read_text())
    for number in range(other_files):
        (package := folder / f"package{number // 20}").mkdir(exist_ok=True)
        (package / f"module{number}.py").touch()
    return watch_command(tool, command, folder, environment, file)


@contextmanager
def watch_command(tool, command, folder, environment, file):
    terminal, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen([*command, "--watch"], cwd=folder, env=environment, **streams) as process:
        try:
            watching = Watched(process, terminal, file, TOOLS[tool][1])
            watching.wait_for_round()
            watching.rest(3)
            yield watching
        finally:
            kill_family(process.pid)
            os.close(terminal)
            os.close(theirs)


def median_save(watching, gap, mock, saves=9):
    mock.calls()
    times = []
    for _ in range(saves):
        times.append(watching.save())
        watching.rest(gap)
    assert mock.calls() == 0, "a threshold edit paid for judge calls"
    return statistics.median(times)


def report(home, peers, mock):
    variants = {"evaltui": ("evaltui", ""), "evaltui, with an `OpenAI()` client": ("evaltui", WITH_CLIENT)}
    if "promptfoo" in peers:
        variants["promptfoo"] = ("promptfoo", "")
    times = {}
    for name, (tool, prefix) in variants.items():
        with watched(tool, home, SMALL, mock, prefix) as watching:
            times[name] = [median_save(watching, gap, mock) for gap in (1.5, 0.3)]
    peer = times.get("promptfoo")
    rows = [
        [name, *(f"{each * 1000:.0f} ms" for each in pair), f"{peer[0] / pair[0]:.1f}x" if peer else ""]
        for name, pair in times.items()
    ]
    print_table(["Save to verdict", "Saves 1.5 s apart", "Saves 0.3 s apart", "Ratio, 1.5 s apart"], rows)


def report_upkeep(home, peers, mock):
    def cpu_seconds(pid):
        return sum(sum(process.cpu_times()[:2]) for process in family(pid))

    with watched("evaltui", home, SMALL, mock) as watching:
        pid = watching.process.pid
        before = cpu_seconds(pid)
        watching.rest(20)
        rows = [["Idle CPU, all processes", f"{(cpu_seconds(pid) - before) / 20:.2%}"]]
        for reruns in range(1, 501):
            watching.save()
            watching.rest(0.5 if reruns in (50, 250, 500) else 0.02)
            if reruns in (50, 250, 500):
                rows.append([f"Memory after {reruns} reruns", f"{megabytes(pid):.1f} MB"])
    with watched("evaltui", home, Workload(10_000), mock) as watching:
        rows.append(["Threshold edit with 10,000 items", f"{median_save(watching, 1.5, mock, 3):.2f} s"])
    with watched("evaltui", home, SMALL, mock, other_files=20_000) as watching:
        rows.append(["Threshold edit with 20,000 project files", f"{median_save(watching, 1.5, mock, 3):.2f} s"])
    print_table(["Watching", "Result"], rows)
