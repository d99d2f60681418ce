"""The benchmark: `python -m tests.benchmarks [--peers FOLDER] [PART...]`. It prints Markdown tables."""

import argparse
import tempfile
from pathlib import Path

from tests.benchmarks import (
    dashboard,
    features,
    headline,
    interfaces,
    peers,
    recording,
    tool_edit,
    watching,
    whole_runs,
)
from tests.benchmarks.rig import mock_judge, print_table


def report_dashboard(*_):
    print_table(["Dashboard", "Result"], ([name, f"{value:.2f}"] for name, value in dashboard.measure().items()))


PARTS = {
    "headline": headline.report,
    "runs": whole_runs.report,
    "watch": watching.report,
    "tool-edit": tool_edit.report,
    "growth": whole_runs.report_growth,
    "upkeep": watching.report_upkeep,
    "interfaces": interfaces.report,
    "features": features.report,
    "recording": recording.report,
    "dashboard": report_dashboard,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all the rest)")
parser.add_argument("--peers", type=Path, metavar="FOLDER", help="where the peers are, or are to be installed")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"there is no part named {unknown.pop()}")
with tempfile.TemporaryDirectory() as scratch, mock_judge() as mock:
    home = (options.peers or Path(scratch)).resolve()
    if options.peers:
        peers.install_missing(home)
    for part in options.parts or list(PARTS)[1:]:
        PARTS[part](home, peers.PEERS if options.peers else (), mock)
