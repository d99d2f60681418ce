"""The dashboard's speed, as whole processes in a pseudo-terminal: `python -m tests.benchmarks.dashboard`."""

import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.benchmarks.peers import set_up
from tests.benchmarks.rig import Workload, mock_judge, timed
from tests.support.terminal import Terminal

ENDED = "every gate and threshold held"
EMPTY_APP = """
from textual.app import App
from textual.widgets import Static

class Empty(App):
    def compose(self):
        yield Static("quit")

Empty().run()
"""
LOADED, STREAMED, RATE = 100_000, 24_000, 2000
STREAMING_SUITE = f"""
import time
from evaltui import Suite, Threshold, checks

began = []

def paced(text):
    if (number := int(text.split()[1]) - {LOADED}) >= 0:
        began.append(time.monotonic())
        time.sleep(max(began[0] + number / {RATE} - time.monotonic(), 0))
    return text

suite = Suite(
    data=[dict(id=f"c{{n}}", input=f"item {{n}} hi", ground_truth=f"<{{n}}>") for n in range({LOADED + STREAMED})],
    target=paced,
    gates=[checks.includes("hi"), checks.matches("^item")],
    scorers=[Threshold(checks.includes("1"), min=0.1)],
    concurrency=1,
)
"""


def seconds_until(pattern, command, folder, environment):
    with Terminal([word for word in command if word != "--headless"], folder, environment) as terminal:
        terminal.expect(pattern)
        seconds = time.perf_counter() - terminal.started
        terminal.type("\x11")  # Ctrl+Q
        terminal.wait()
    return seconds


def medians(runs, *measures):
    """In turns, so that a busy moment hits both sides. The first round only warms the caches."""
    rounds = [[measure() for measure in measures] for _ in range(runs + 1)]
    return [statistics.median(column) for column in zip(*rounds[1:], strict=True)]


def first_frame(home, mock):
    def own():
        return seconds_until("quit", *set_up("evaltui", home, Workload(12), mock))

    def empty():
        return seconds_until("quit", [sys.executable, "-c", EMPTY_APP], home, mock.environment(Workload(12)))

    ours, theirs = medians(9, own, empty)
    return {"First frame, s": ours, "First frame of an empty app, s": theirs, "First frame, ratio": ours / theirs}


def run_time(name, workload, home, mock):
    shown, headless = medians(
        5,
        lambda: seconds_until(ENDED, *set_up("evaltui", home, workload, mock)),
        lambda: timed(*set_up("evaltui", home, workload, mock)),
    )
    return {f"{name}, dashboard, s": shown, f"{name}, headless, s": headless, f"{name}, ratio": shown / headless}


def key_latency(home, mock):
    """From writing a key to reading the next item's ground truth, which only its trace shows."""
    command, folder, environment = set_up("evaltui", home, Workload(0), mock)
    (folder / "streaming_suite.py").write_text(STREAMING_SUITE)
    progress = rf"(1[0-9]{{2}},[0-9]{{3}})/{LOADED + STREAMED:,}"
    pauses, latencies = random.Random(0), []
    with Terminal([command[0], "streaming_suite.py"], folder, environment) as terminal:

        def finished():
            terminal.forget()
            return int(terminal.expect(progress, timeout=120)[1].replace(",", "")), time.perf_counter()

        while (first := finished())[0] < LOADED + RATE // 2:
            pass
        while time.perf_counter() < first[1] + (STREAMED / RATE) * 0.7:
            time.sleep(pauses.uniform(0.01, 0.05))
            terminal.forget()
            pressed = time.perf_counter()
            terminal.type("j")
            terminal.expect(f"<{len(latencies) + 1}>")
            latencies.append((time.perf_counter() - pressed) * 1000)
        last = finished()
        terminal.expect(ENDED)
        idle = idle_cpu(terminal)
        terminal.type("q")
        terminal.wait()
    return {
        "Key press with 100,000 items, median, ms": statistics.median(latencies),
        "Key press with 100,000 items, 95th percentile, ms": statistics.quantiles(latencies, n=20)[-1],
        "Results a second meanwhile": (last[0] - first[0]) / (last[1] - first[1]),
        "Idle CPU afterwards, %": idle,
    }


def idle_cpu(terminal, seconds=5):
    while terminal.read(2):
        pass
    process = psutil.Process(terminal.process.pid)
    return process.cpu_percent(interval=seconds)


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch, mock_judge() as mock:
        home = Path(scratch)
        return {
            **first_frame(home, mock),
            **key_latency(home, mock),
            **run_time("10,000 items", Workload(10_000), home, mock),
            **run_time("1,000 judged items", Workload(1000, checks=False, judge=True), home, mock),
        }


if __name__ == "__main__":
    for figure, value in measure().items():
        print(f"{figure:52}{value:10.2f}")
