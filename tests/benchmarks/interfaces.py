"""The other ways in, and the other shapes of work."""

import shutil
import sys

from tests.benchmarks.peers import set_up
from tests.benchmarks.rig import EVALTUI, Workload, median_of, print_table, timed

LARGE, JUDGED = Workload(10_000), Workload(1000, checks=False, judge=True)
RUN = [EVALTUI, "--headless", "bench_suite.py"]
LIBRARY = [
    sys.executable,
    "-c",
    "import evaltui, bench_suite; evaltui.run_evals_sync(bench_suite.suite).assert_passed()",
]
PYTEST = [sys.executable, "-m", "pytest", "-p", "evaltui.pytest_plugin", "--disable-plugin-autoload", "--evaltui"]
OWN_STEPS = """
{kind} holds(ctx):
    return "hello" in ctx.run.output_text
plain = [create_scorer(name).generate_score(holds) for name in "abc"]
chosen ="""
ASYNC_TARGET = ("def echo", "async def echo")
SYNC_STEPS, ASYNC_STEPS = (("\nchosen =", OWN_STEPS.format(kind=kind)) for kind in ("def", "async def"))
LONG_OUTPUTS = ("    return text\n", "    return text + ' lorem ipsum' * 8500\n")
NO_EQUALS = (", checks.equals(lambda run: run.ground_truth)", "")
FROM_CSV = (
    '[{"input": text, "ground_truth": text} for text in TEXTS]',
    '__import__("evaltui").load_cases("cases.csv")',
)


def shards(count):
    return [[*RUN, "--shard", f"{n}/{count}", "--json", f"{n}.json"] for n in range(1, count + 1)]


# name: workload, edits to the suite, commands that prepare, the timed command
CASES = {
    "10,000 items, own sync steps": (LARGE, [SYNC_STEPS], [], RUN),
    "10,000 items, async target": (LARGE, [ASYNC_TARGET], [], RUN),
    "10,000 items, async target and steps": (LARGE, [ASYNC_TARGET, ASYNC_STEPS], [], RUN),
    "10,000 items from a CSV file": (LARGE, [FROM_CSV], [], RUN),
    "1,000 outputs of 100 KB": (Workload(1000), [LONG_OUTPUTS, NO_EQUALS], [], RUN),
    "1,000 judged, warm cache": (JUDGED, [], [RUN], RUN),
    "50 suites of 12 items": (Workload(12), [], [], [EVALTUI, "--headless", "many"]),
    "Library, 12 items": (Workload(12), [], [], LIBRARY),
    "Library, 10,000 items": (LARGE, [], [], LIBRARY),
    "Library, 1,000 judged": (JUDGED, [], [], LIBRARY),
    "pytest, 12 items": (Workload(12), [], [], [*PYTEST, "bench_suite.py"]),
    "pytest, 10,000 items": (LARGE, [], [], [*PYTEST, "bench_suite.py"]),
    "pytest, 50 suites": (Workload(12), [], [], [*PYTEST, "many"]),
    "10,000 items with `--json`": (LARGE, [], [], [*RUN, "--json", "out.json"]),
    "10,000 items with `--junit`": (LARGE, [], [], [*RUN, "--junit", "out.xml"]),
    "10,000 items with `--markdown`": (LARGE, [], [], [*RUN, "--markdown", "out.md"]),
    "`show`, 10,000 items": (LARGE, [], [RUN], [EVALTUI, "show"]),
    "`compare`, 10,000 items": (LARGE, [], [RUN, RUN], [EVALTUI, "compare", "1", "2"]),
    "`merge`, 10,000 items in 2 shards": (LARGE, [], shards(2), [EVALTUI, "merge", "1.json", "2.json"]),
    "`--help`": (LARGE, [], [], [EVALTUI, "--help"]),
}


def measure(home, mock, workload, edits, preparations, command):
    _, folder, environment = set_up("evaltui", home, workload, mock)
    source = (folder / "evaltui_bench.py").read_text()
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    (folder / "many").mkdir()
    for name in ("bench", *(f"many/number{n}" for n in range(50))):
        (folder / f"{name}_suite.py").write_text(source)
    rows = (f"item-{n:05d} hello world,item-{n:05d} hello world\n" for n in range(workload.items))
    (folder / "cases.csv").write_text("input,ground_truth\n" + "".join(rows))
    for preparation in preparations:
        timed(preparation, folder, environment)

    def once():
        if not preparations:
            shutil.rmtree(folder / ".evaltui", ignore_errors=True)
        return timed(command, folder, environment)

    return median_of(3, once)


def report(home, peers, mock):
    print_table(["Work", "Time"], ([name, f"{measure(home, mock, *case):.2f} s"] for name, case in CASES.items()))
