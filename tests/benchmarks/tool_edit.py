"""From saving an edit of one of an agent's four tools to the new verdict. Each case makes two model calls of 1 s."""

import json
import re
import statistics
from math import ceil

from tests.benchmarks.mock_judge import AGENT_DELAY
from tests.benchmarks.peers import set_up
from tests.benchmarks.rig import Workload, print_table
from tests.benchmarks.watching import watch_command

CASES, TOOLS = 40, ("stock", "price", "weight", "origin")
USUAL_CONCURRENCY = 8  # evaltui's default
FILES = {"evaltui": "evaltui_agent.py", "promptfoo": "promptfoo_agent.cjs"}


def delay(concurrency):
    """The least that the model takes: the second call of each case that uses the edited tool."""
    return ceil(CASES / len(TOOLS) / concurrency) * AGENT_DELAY


def measure(tool, home, mock, concurrency, saves):
    """The median seconds of a save, and its number of model calls."""
    command, folder, environment = set_up(tool, home, Workload(CASES), mock)
    file = folder / FILES[tool]
    if tool == "evaltui":
        command[-1] = file.name
    else:
        command[command.index("-j") + 1] = str(concurrency)
        tests = [{"vars": {"text": f"{TOOLS[n % len(TOOLS)]} item-{n}"}} for n in range(CASES)]
        config = {"prompts": ["{{text}}"], "providers": [f"file://{file.name}"], "tests": tests}
        config["defaultTest"] = {"assert": [{"type": "contains", "value": "item"}]}
        (folder / "config.json").write_text(json.dumps(config))
    times = []
    with watch_command(tool, command, folder, environment | {"CONCURRENCY": str(concurrency)}, file) as watching:
        for number in range(saves):
            mock.calls()
            seconds, _ = watching.write(re.sub(r"\d+ left", f"{number} left", file.read_text()))
            calls = mock.calls()
            assert calls >= CASES / len(TOOLS), f"{tool} did not send the tool's new results"
            times.append(seconds)
            watching.rest(1.5)
    return statistics.median(times), calls


def report(home, peers, mock):
    tools = [tool for tool in FILES if tool == "evaltui" or tool in peers]

    def rows():
        for concurrency in (USUAL_CONCURRENCY, CASES):
            results = [measure(tool, home, mock, concurrency, 3) for tool in tools]
            own = results[0][0]
            cells = [f"{seconds:.2f} s, {calls} calls" for seconds, calls in results]
            ratio = f"{results[1][0] / own:.1f}x" if results[1:] else ""
            yield [f"{concurrency} cases at once", *cells, ratio, f"{own - delay(concurrency):.2f} s"]

    print_table(["Tool edit", *tools, "Ratio", "evaltui above the mock's delay"], rows())
