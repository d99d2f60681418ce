"""Each feature through each interface, at its usual size and at ten times that."""

import json
import shutil

from tests.benchmarks.dashboard import ENDED, seconds_until
from tests.benchmarks.interfaces import LIBRARY, PYTEST, RUN
from tests.benchmarks.peers import set_up
from tests.benchmarks.rig import Workload, median_of, print_table, timed

# name: the feature in the suite file, and its usual number of cases
FEATURES = {
    "No feature": ("", 1000),
    "Replay, OpenAI SDK": ("replay", 100),
    "4 variants": ("variants", 100),
    "Metrics and slices": ("metrics", 1000),
    "As many labels, judged": ("labels", 100),
    "Fixtures and mocks": ("fixtures", 100),
    "Simulated users, 5 turns": ("users", 50),
    "`load_traces`": ("traces", 1000),
    "`--html`": ("html", 1000),
}
INTERFACES = ("Headless", "Library", "pytest", "Dashboard")


def spans_of_trace(number):
    times = {"start_time": "2025-03-01T10:00:00Z", "end_time": "2025-03-01T10:00:02Z"}
    for span_id, parent_id, kind in (("01", None, "AGENT"), ("02", "01", "TOOL"), ("03", "01", "TOOL")):
        attributes = {"openinference.span.kind": kind, "input.value": f"item {number}", "output.value": "hello"}
        ids = {"trace_id": f"{number + 1:032x}", "span_id": span_id, "parent_id": parent_id}
        yield ids | times | {"name": kind.lower(), "attributes": attributes}


def write_data(folder, feature, cases):
    rows = []
    if feature == "traces":
        rows = [span for number in range(cases) for span in spans_of_trace(number)]
    elif feature == "labels":
        rows = [{"label": n % 4 > 0, "input": f"item {n}", "output": f"answer {n}"} for n in range(cases)]
    (folder / f"{feature}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def commands(feature):
    """By interface. Only a run from the command line writes a page."""
    if feature == "html":
        return {"Headless": [*RUN, "--html", "out.html"]}
    run, library, pytest = RUN, LIBRARY, [*PYTEST, "bench_suite.py"]
    if feature == "replay":
        run, pytest = [*run, "--replay", "calls.jsonl"], [*pytest, "--evaltui-replay", "calls.jsonl"]
        library = [*library[:-1], library[-1].replace(".suite)", ".suite, replay='calls.jsonl')")]
    if feature == "variants":  # one result for each
        library = [*library[:-1], library[-1].removesuffix(".assert_passed()")]
    return dict(zip(INTERFACES, (run, library, pytest, run), strict=True))


def measure(home, mock, feature, cases, runs=3):
    """Seconds by interface, each from an empty store."""
    _, folder, environment = set_up("evaltui", home, Workload(cases), mock)
    environment["FEATURE"] = feature
    shutil.copy(folder / "evaltui_features.py", folder / "bench_suite.py")
    write_data(folder, feature, cases)
    if feature == "replay":
        timed([*RUN, "--record", "calls.jsonl"], folder, environment)

    def seconds(interface, command):
        def once():
            shutil.rmtree(folder / ".evaltui", ignore_errors=True)
            if interface == "Dashboard":
                return seconds_until(ENDED, command, folder, environment)
            return timed(command, folder, environment)

        return median_of(runs, once)

    return {interface: seconds(interface, command) for interface, command in commands(feature).items()}


def report(home, peers, mock):
    def rows():
        for name, (feature, usual) in FEATURES.items():
            for cases in (usual, usual * 10):
                times = measure(home, mock, feature, cases)
                yield [name, f"{cases:,}", *(f"{times[way]:.2f} s" if way in times else "" for way in INTERFACES)]

    print_table(["Feature", "Cases", *INTERFACES], rows())
