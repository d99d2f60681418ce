"""What every measurement needs: the mock judge, a clean folder, and a timed process."""

import os
import shutil
import statistics
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.request import urlopen

import psutil

SUITES = Path(__file__).with_name("peer_suites")
EVALTUI = shutil.which("evaltui", path=Path(sys.executable).parent)
LIMIT_SECONDS = 120


@dataclass(frozen=True)
class Workload:
    items: int
    checks: bool = True
    judge: bool = False


class Mock:
    def __init__(self, port):
        self.origin = f"http://127.0.0.1:{port}"

    def calls(self):
        with urlopen(f"{self.origin}/calls") as reply:
            return int(reply.read())

    def environment(self, workload):
        """Python keeps its compiled files, as it does for users."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        return inherited | {
            "OPENAI_BASE_URL": f"{self.origin}/v1",
            "OPENAI_API_KEY": "mock",
            "ITEMS": str(workload.items),
            "CHECKS": "1" * workload.checks,
            "JUDGE": "1" * workload.judge,
        }


@contextmanager
def mock_judge():
    command = [sys.executable, Path(__file__).with_name("mock_judge.py")]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield Mock(int(process.stdout.readline()))
        finally:
            process.kill()


def emptied(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def family(pid):
    """A process and all its descendants."""
    try:
        return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    except psutil.Error:
        return []


def megabytes(pid):
    """Of a process and all its descendants, with shared pages counted once where the system tells."""
    total = 0
    for process in family(pid):
        with suppress(psutil.Error):
            memory = process.memory_full_info()
            total += getattr(memory, "pss", memory.rss)
    return total / 1e6


def kill_family(pid):
    for process in family(pid):
        with suppress(psutil.Error):
            process.kill()


def timed(command, folder, environment, *, peak=None):
    """Wall seconds, or infinity past the limit. With a list as `peak`, memory is sampled into it, which takes time."""
    log = folder / "output.log"
    with log.open("w") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        limit = threading.Timer(LIMIT_SECONDS, kill_family, [process.pid])
        limit.start()
        while peak is not None and process.poll() is None:
            peak.append(megabytes(process.pid))
            time.sleep(0.02)
        code = process.wait()
        seconds = time.perf_counter() - started
        limit.cancel()
    if seconds >= LIMIT_SECONDS:
        return float("inf")
    assert code == 0, f"{command} exited with {code}: {log.read_text()[-2000:]}"
    return seconds


def median_of(runs, measure):
    """After one run that warms the disk cache and compiles. A run of over 20 s stands alone."""
    first = measure()
    return first if first > 20 else statistics.median(measure() for _ in range(runs))


def print_table(header, rows):
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
