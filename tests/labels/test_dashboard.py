"""Labelling and tuning in the dashboard, over a real watch."""

import json
import re
import threading
from contextlib import asynccontextmanager

from evaltui.analysis.calibration import calibrations
from evaltui.core.settings import Settings
from evaltui.watch.watch import Watch
from tests.support.dashboard import using


@asynccontextmanager
async def dashboard(desk, monkeypatch):
    monkeypatch.chdir(desk.root)
    watch = Watch(Settings(), desk.environment)
    thread = threading.Thread(target=watch.serve)
    thread.start()
    try:
        async with using(watch) as user:
            await user.until(lambda: watch.state.suites and not watch.state.running)
            await user.settle()
            yield user
    finally:
        watch.stop()
        thread.join()


def saved(desk):
    return [json.loads(line) for line in (desk.root / "desk.labels.jsonl").read_text().splitlines()]


async def test_labelling_hides_the_verdict_saves_at_once_and_runs_nothing(desk, monkeypatch):
    desk.suite("scorers=[tone], metrics=[Threshold(metrics.agreement(tone), min=0.5)]")
    async with dashboard(desk, monkeypatch) as user:
        suite = user.app.state.suites[0]
        assert "no labels" in user.row("tone", "scorers")
        await user.press("m")
        assert "Is polite" in user.screen and "reply" in user.screen
        assert "It reads so" not in user.screen and "The judge" not in user.screen
        await user.press("n", *"[b]quits", "enter")
        for number in range(1, 7):
            await user.press("g" if "kind reply" in user.screen else "b")
            assert len(saved(desk)) == number
            assert "The judge agreed" in user.screen
        assert "No output of this run is left" in user.screen
        assert saved(desk)[0]["note"] == "[b]quits"
        assert sorted(row["chosen"] for row in saved(desk)) == ["judge_fail"] * 2 + ["judge_pass"] * 4
        await user.press("escape")
        assert "kappa 1.00 (6)" in user.row("tone", "scorers")
        assert (suite.verdict, user.app.state.suites) == ("passed", [suite])
    assert (desk.target_calls, len(desk.server.requests)) == (6, 6)
    found = desk.run().suite["calibration"]["tone"]
    assert (found["kappa"], round(found["corrected"]["estimate"], 2), len(desk.server.requests)) == (1, 0.67, 6)


async def test_an_item_is_labelled_in_place_and_undo_restores_the_earlier_label(desk, monkeypatch):
    async with dashboard(desk, monkeypatch) as user:
        suite = user.app.state.suites[0]
        await user.press("0")
        assert (saved(desk)[0]["chosen"], calibrations(suite)["tone"].tn) == ("by_hand", 1)
        await user.press("M", "g")
        assert (calibrations(suite)["tone"].labels, calibrations(suite)["tone"].fn) == (1, 1)
        await user.press("u")
        assert calibrations(suite)["tone"].tn == 1
        assert "rude reply 0" in user.screen


async def test_a_new_rubric_shows_what_it_fixed_and_broke(desk, rows, monkeypatch):
    desk.label([{**row, "note": "as I see it"} for row in rows])
    async with dashboard(desk, monkeypatch) as user:
        await user.press("K")
        assert "0.90 [0.77, 0.96]" in user.screen
        assert "It reads so." in user.screen and "as I see it" in user.screen
        desk.edit("desk_suite.py", "Is polite", "Be lenient")
        await user.sees("The last edit fixed")
        counts = re.search(r"fixed (\d+) and broke (\d+); .* fixed (\d+) and broke (\d+)", user.screen).groups()
        fixed, broke, fixed_held_out, broke_held_out = map(int, counts)
        assert (fixed + fixed_held_out, broke + broke_held_out) == (4, 7)
        assert user.panel("outputs").count("broke") == broke
    assert desk.target_calls == 6
