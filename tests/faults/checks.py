"""What must hold after a run, however it ended. Each failure starts with the name of its promise."""

import json
import re
import shutil
import sqlite3
import tempfile
import zlib
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from tests.faults.judge import ITEM, KEY, LABEL
from tests.faults.plan import ITEMS, LABELS

_PIECES_OF_KEY = [KEY[start : start + 10].encode() for start in (0, 9, len(KEY) - 10)]  # a display may cut or wrap it


class Saved(NamedTuple):
    replies: set
    labels: set  # those whose judgement is saved
    outputs: set
    recordings: set


def no_key_in(data, place):
    assert not any(piece in data for piece in _PIECES_OF_KEY), f"leaked key: in {place}"


def no_key_in_files(folder):
    for path in folder.rglob("*"):
        if path.is_file():
            no_key_in(path.read_bytes(), path.name)


def stores_are_sound(project):
    """Reads a copy, so that recovering from the kill is left to evaltui."""
    saved = Saved(set(), set(), set(), set())
    with tempfile.TemporaryDirectory() as copy:
        with suppress(FileNotFoundError):
            shutil.copytree(project.root / ".evaltui", copy, dirs_exist_ok=True)
        for path in Path(copy).glob("*.db"):
            tables = _read_tables(path)
            for name, rows in tables.items():
                for value in (value for row in rows for value in row if isinstance(value, bytes)):
                    with suppress(zlib.error):
                        value = zlib.decompress(value)
                    no_key_in(value, f"{name} of {path.name}")
            replies = [reply.decode() for _, reply, _ in tables.get("replies", ())]
            saved.replies.update(_numbers(ITEM, replies))
            saved.labels.update(_numbers(LABEL, replies))
            saved.outputs.update(_numbers(ITEM, [item for _, item, *_ in tables.get("answers", ())]))
            saved.recordings.update(_numbers(ITEM, [row[-1].decode() for row in tables.get("recordings", ())]))
    return saved


def _numbers(pattern, texts):
    return {int(match[1]) for match in map(pattern.search, texts) if match}


def _read_tables(path):
    try:
        with closing(sqlite3.connect(path)) as store:
            found = (
                store.execute("PRAGMA integrity_check").fetchall()
                + store.execute("PRAGMA foreign_key_check").fetchall()
            )
            assert found == [("ok",)], f"damaged store: {path.name}: {found}"
            names = store.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            return {name: store.execute(f"SELECT * FROM {name}").fetchall() for (name,) in names}
    except sqlite3.Error as error:
        raise AssertionError(f"damaged store: {path.name}: {error}") from None


def history_opens(project, may_pass):
    runs = project.command("runs")
    assert runs.code == 0, f"damaged store: `runs` said {runs.text}"
    shown = runs.text
    if "No runs yet" not in runs.text:
        show = project.command("show")
        assert show.code == 0, f"damaged store: `show` said {show.text}"
        shown += show.text
    no_key_in(shown.encode(), "`runs` or `show`")
    is_green = "PASSED" in shown or re.search(r"\d  +passed", runs.text)  # `show` may list a variant that passed
    assert may_pass or not is_green, f"false pass: in history: {shown}"


def reports_are_true(folder, plan, judged, may_pass):
    """Returns the JSON report, if there is one."""
    texts = {path.suffix: path.read_text(encoding="utf-8") for path in folder.glob("report.*")}
    try:
        report = json.loads(texts[".json"]) if ".json" in texts else None
        junit = ElementTree.fromstring(texts[".xml"]) if ".xml" in texts else None
    except (ValueError, ElementTree.ParseError) as error:
        raise AssertionError(f"broken report: {error}") from None
    assert texts.get(".md", "\n").endswith("\n"), "broken report: the Markdown is cut off"
    if junit is not None and not may_pass:
        assert junit.findall(".//failure") + junit.findall(".//error"), "false pass: the JUnit report is green"
    if report is None:
        return None
    scores = {
        int(ITEM.search(item["output"])[1]): result["score"]
        for suite in report["suites"]
        for item in suite["items"]
        if (result := item["results"].get("good")) and result["score"] is not None
    }
    assert scores.keys() <= judged, f"false pass: scores that no judge gave, for {scores.keys() - judged}"
    wrong = [item for item, score in scores.items() if score != (item != plan.failing)]
    assert not wrong, f"false pass: scores that differ from the judge's, for {wrong}"
    assert (report["verdict"] == "failed") == (plan.failing in scores), f"false pass: verdict {report['verdict']}"
    if report["verdict"] == "passed" or report["exit_code"] == 0:
        assert may_pass, "false pass: the JSON report is green"
    if report["verdict"] == "passed" or report["exit_code"] == 0 or report["complete"]:
        assert len(scores) == ITEMS, f"false pass: the JSON report has {len(scores)} scores"
        for suite in report["suites"] if plan.all_features else ():
            agreement = suite["calibration"]["good"]
            assert agreement["tp"] + agreement["tn"] == LABELS, f"false pass: the labels gave {agreement}"
    return report
