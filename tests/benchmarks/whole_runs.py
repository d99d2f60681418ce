"""Start-up, volume and judged runs, as whole processes, beside the peers."""

from math import ceil

from tests.benchmarks.mock_judge import DELAY
from tests.benchmarks.peers import set_up
from tests.benchmarks.rig import LIMIT_SECONDS, Workload, median_of, print_table, timed

WORKLOADS = {
    "Start-up: 12 items": (Workload(12), 7),
    "Volume: 10,000 items": (Workload(10_000), 7),
    "Judged: 1,000 items": (Workload(1000, checks=False, judge=True), 7),
}


def seconds_of(tool, home, workload, mock, runs):
    def once():
        mock.calls()
        seconds = timed(*set_up(tool, home, workload, mock))
        assert seconds > LIMIT_SECONDS or mock.calls() == workload.items * workload.judge, f"{tool} skipped judge calls"
        return seconds

    return median_of(runs, once)


def delay(workload):
    """The seconds that the mock judge alone takes, with 64 requests at a time."""
    return ceil(workload.items / 64) * DELAY * workload.judge


def shown(seconds):
    return f"over {LIMIT_SECONDS} s" if seconds > LIMIT_SECONDS else f"{seconds:.2f} s"


def report(home, peers, mock):
    def rows():
        for name, (workload, runs) in WORKLOADS.items():
            own, *others = (seconds_of(tool, home, workload, mock, runs) for tool in ("evaltui", *peers))
            ratio = f"{min(others) / own:.1f}x" if others else ""
            yield [name, *map(shown, (own, *others)), ratio, shown(own - delay(workload)) if workload.judge else ""]

    print_table(["Workload", "evaltui", *peers, "Ratio to the fastest peer", "evaltui above the mock's delay"], rows())


def report_growth(home, peers, mock):
    def rows():
        for items in (10_000, 100_000):
            samples = []
            timed(*set_up("evaltui", home, Workload(items), mock), peak=samples)
            yield [f"{items:,}", shown(seconds_of("evaltui", home, Workload(items), mock, 3)), f"{max(samples):.0f} MB"]

    print_table(["Items", "Time", "Peak memory, all processes"], rows())
