"""What a release stored must open in every later one. The dumps in version_1/ are never made again."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

FROZEN = Path(__file__).with_name("version_1")


@pytest.fixture
def stored(project):
    shutil.copy(FROZEN / "frozen.py", project.root)
    (project.root / ".evaltui").mkdir()
    for dump in FROZEN.glob("*.sql"):
        with closing(sqlite3.connect(project.root / ".evaltui" / f"{dump.stem}.db")) as database:
            database.executescript(dump.read_text(encoding="utf-8"))
    return project


def test_the_history_opens_with_its_traces(stored):
    assert "scored" in stored.command("runs").stdout
    assert "graded 0.75 is under 0.90" in stored.command("show", "1").stdout
    trace = stored.command("show", "1", "-k", "ln", "--full").stdout
    assert all(part in trace for part in ("4 degrees in Köln", "look_up", "Grade.", '{"score": 0.75}'))


def test_outputs_and_judgements_are_used_again(stored):
    suite = stored.run("frozen.py", "--rescore").suite
    assert (suite["verdict"], suite["scores"], suite["items"][0]["reused"]) == ("scored", {"graded": 0.75}, True)
    assert suite["judge_calls"]["graded"] == {"live": 0, "cached": 1}
