"""The five main workloads, each beside the peer that is fastest at it, with few repeats."""

from tests.benchmarks import tool_edit, watching, whole_runs
from tests.benchmarks.rig import print_table

FASTEST_PEERS = ("mastra", "mastra", "evalite")  # at each of `whole_runs.WORKLOADS`


def report(home, peers, mock):
    def row(name, own, peer, measure_peer, delay=0.0):
        theirs = measure_peer(peer) if peer in peers else None
        compared = [f"{peer}: {theirs:.3f} s", f"{theirs / own:.1f}x"] if theirs else ["", ""]
        return [name, f"{own:.3f} s", *compared, f"{own - delay:.2f} s above {delay:g} s" if delay else ""]

    def whole_run(name, peer):
        workload, runs = whole_runs.WORKLOADS[name]

        def seconds(tool):
            return whole_runs.seconds_of(tool, home, workload, mock, runs)

        return row(name, seconds("evaltui"), peer, seconds, whole_runs.delay(workload))

    def save(tool, prefix=""):
        with watching.watched(tool, home, watching.SMALL, mock, prefix) as watched:
            return watching.median_save(watched, 1.5, mock, saves=7)

    def edit(tool):
        saves = 3 if tool == "evaltui" else 1  # promptfoo's time is nearly all the mock's delay
        return tool_edit.measure(tool, home, mock, tool_edit.USUAL_CONCURRENCY, saves)[0]

    def rows():
        yield from map(whole_run, whole_runs.WORKLOADS, FASTEST_PEERS)
        peer_save = "promptfoo" in peers and save("promptfoo")
        for name, prefix in (("Save to verdict", ""), ("The same with an `OpenAI()` client", watching.WITH_CLIENT)):
            yield row(name, save("evaltui", prefix), "promptfoo", lambda _: peer_save)
        delay = tool_edit.delay(tool_edit.USUAL_CONCURRENCY)
        yield row("Tool edit in a 40-case agent", edit("evaltui"), "promptfoo", edit, delay)

    print_table(["Workload", "evaltui", "Peer", "Ratio", "evaltui above the mock's delay"], rows())
