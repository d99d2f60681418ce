"""The processor time that seeing and recording adds to a live model call."""

import json
import statistics
import sys

from tests.benchmarks.peers import set_up
from tests.benchmarks.rig import EVALTUI, Workload, median_of, print_table, timed

# name: the events of the reply, and the earlier messages of the request
SHAPES = {"A short call": (0, 0), "A stream of 500 events": (500, 0), "A request of 105 kB": (0, 40)}


def added_ms(home, mock, events, earlier):
    def once():
        _, folder, environment = set_up("evaltui", home, Workload(200), mock)
        environment |= {"EVENTS": str(events), "EARLIER": str(earlier)}
        timed([sys.executable, "evaltui_recording.py"], folder, environment)
        unrecorded = float((folder / "output.log").read_text())
        timed([EVALTUI, "--headless", "evaltui_recording.py", "--json", "out.json"], folder, environment)
        assert (folder / ".evaltui/recordings.db").exists(), "the calls were not recorded"
        items = json.loads((folder / "out.json").read_text())["suites"][0]["items"]
        return statistics.median(float(item["output"]) for item in items) - unrecorded

    return median_of(3, once) * 1000


def report(home, peers, mock):
    rows = ([name, f"{added_ms(home, mock, *shape):.2f} ms"] for name, shape in SHAPES.items())
    print_table(["Recording a live call", "Added processor time"], rows)
