"""A plain run pays for no feature that it does not use: start-up is most of a short run."""

import subprocess
import sys

import pytest

HEAVY = {"asyncio", "dotenv", "httpcore", "httpx", "pydantic", "rich", "ssl", "textual", "tomllib", "yaml"}
FEATURES = (
    "analysis.calibration",
    "analysis.comparison",
    "analysis.leaderboard",
    "labels.rows",
    "presentation.word_diff",
    "replay.protocols",
    "replay.record_file",
    "reports.html",
    "reports.json_report",
    "runner.labelled",
    "scoring.attachments",
    "traces.importers",
    "traces.readers",
    "tui",
    "watch",
)
SUITE = """
import atexit, sys
from evaltui import Suite, checks

atexit.register(lambda: open({log!r}, "w").write(" ".join(sys.modules)))
suite = Suite(data=[dict(input="hello")], target=lambda text: text, gates=[checks.includes("hello")])
"""
PARENT = """
import os, sys
from evaltui.cli import main

def list_modules_and_exit(code, exit=os._exit):
    print("modules:", *sys.modules, flush=True)
    exit(code)

os._exit, sys.argv = list_modules_and_exit, ["evaltui", "--headless"]
main()
"""


def modules_after(source, folder=None):
    finished = subprocess.run([sys.executable, "-c", source], cwd=folder, capture_output=True, text=True, check=True)
    return set(finished.stdout.rpartition("modules:")[2].split())


def test_a_plain_run_imports_no_feature(tmp_path):
    log = tmp_path / "modules.log"
    (tmp_path / "a_suite.py").write_text(SUITE.format(log=str(log)))
    parent, worker = modules_after(PARENT, tmp_path), set(log.read_text().split())
    assert "evaltui.reports.terminal" in parent
    assert "evaltui.runner.item" in worker
    unwanted = HEAVY | {f"evaltui.{name}" for name in FEATURES}
    assert parent & (unwanted | {"evaltui.runner", "evaltui.scoring"}) == set()
    assert worker & (unwanted | {"evaltui.datasets", "evaltui.llm.client", "evaltui.reports"}) == set()


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import evaltui.cli, evaltui.session.launch", {"enum", "msgspec", "re", "socket", "subprocess", "typing"}),
        ("from evaltui import *", HEAVY | {"evaltui.traces.readers"}),
    ],
)
def test_an_import_stays_light(statement, unwanted):
    source = f"import sys; before = set(sys.modules); {statement}; print('modules:', *sys.modules.keys() - before)"
    assert modules_after(source) & unwanted == set()
