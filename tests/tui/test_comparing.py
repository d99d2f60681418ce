"""The diff, the baseline, two suites, and the history."""

import random

from evaltui.core.settings import Settings
from evaltui.presentation.word_diff import word_diff
from evaltui.results.records import RunInfo
from evaltui.store.history import History
from tests.support import states
from tests.support.dashboard import RecordingWatch, desk, using


def record(history, suite):
    state = states.run(suite, started_at="2026-01-02T03:04:05+00:00")
    state.info = RunInfo(id=history.begin_run(state.info), started_at=state.info.started_at)
    suite.history_id = history.begin_suite(state.info, suite)
    history.add_items(suite, suite.arrivals, suite.items)
    history.end_suite(suite, whole=True)
    history.end_run(state, 100)
    return state


async def test_the_diff_shows_words_and_both_reasons_and_follows_reruns(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    suite = desk((0.9, 0.2, 0.9), curt="No, we lack it.")
    suite.previous = desk((0.9, 0.8, 0.6), curt="Sorry, we lack it.")
    watch = RecordingWatch(states.run(suite))
    async with using(watch) as user:
        await user.press("d")
        assert user.row("missing", "cases") == "▼ missing tone 0.80 → 0.20"
        assert user.row("on-loan", "cases") == "▲ on-loan tone 0.60 → 0.90"
        assert "on-shelf" not in user.screen
        for text in ("[-Sorry-]{+No+}, we lack it.", "before  Warm.", "now     Curt."):
            assert text in user.panel("words")
        await user.press("j", "i")
        assert watch.commands == [("rerun", ["desk"], ["on-loan"], False)]
        newer = desk((0.9, 0.2, 0.9), curt="Never.")
        newer.previous, watch.state.suites = suite, [newer]
        watch.changed()
        await user.sees("~ missing  output changed")


async def test_a_baseline_gives_one_regression_and_one_new_item():
    def run(**scores):
        return states.run(states.suite([states.gate()], [states.item(key, {"gate": s}) for key, s in scores.items()]))

    async with using(run(c=1, new=1, b=0, a=1), baseline=run(a=1, b=1, c=1)) as user:
        await user.press("b")
        assert "demo against the baseline" in user.screen and "gate newly misses" in user.screen
        assert "1 worse · 1 new" in user.panel("cases")


async def test_two_suites_of_one_run_compare():
    async with using(states.run(desk(name="short"), desk((1, 1, 1), name="long"))) as user:
        await user.press("c", "enter")
        await user.sees("3 worse")
        assert "short against long" in user.screen and "1.00 → 0.57" in user.panel("means")


async def test_with_nothing_to_compare_it_says_so():
    async with using(states.run(desk())) as user:
        await user.press("b")
        await user.sees("There is no baseline")
        await user.press("d")
        await user.sees("nothing of this suite in the last run")


async def test_the_history_gives_the_trend_and_opens_and_compares_runs(tmp_path):
    history = History(str(tmp_path), print)
    record(history, desk((1, 1, 1)))
    record(history, desk((0, 0, 0)))
    async with using(record(history, desk()), history=history) as user:
        assert "▲0.57 ▆▁▄" in user.row("tone", "scorers")
        await user.press("H")
        assert [line.split()[1:4] for line in user.panel("runs").replace("▌", " ").splitlines()[2:5]] == [
            ["3", "◐", "scored"],
            ["2", "◐", "scored"],
            ["1", "✓", "passed"],
        ]
        await user.press("G", "d")
        await user.sees("1.00 → 0.57")
        await user.press("escape", "enter")
        await user.sees("run 1 read-only")
        assert "PASSED" in user.lines[0]
        await user.press("escape", "escape")
        assert "SCORED" in user.lines[0]
    history.close()


async def test_a_report_opens_without_borrowing_the_local_past(tmp_path):
    history, path = History(str(tmp_path), print), tmp_path / "ci.json"
    state = record(history, desk((0, 0, 0)))
    async with using(state, history=history, settings=Settings(json=str(path))) as user:
        await user.press("H", "o", "enter")
        await user.sees("does not exist")
        states.write_json(states.run(desk((1, 1, 1))), path)
        await user.press("enter")
        await user.sees("ci.json read-only")
        await user.settle()
        assert "PASSED" in user.lines[0] and "▲" not in user.screen
    history.close()


def test_a_word_diff_holds_both_texts():
    chance = random.Random(1)
    for _ in range(300):
        texts = [
            "".join(chance.choices(["a", "bb", " ", " ", ", ", "\n", "図書"], k=chance.randrange(20))) for _ in "ab"
        ]
        line = word_diff(*texts)
        assert ["".join(text for text, style in line if style in ("", own)) for own in ("removed", "added")] == texts


def test_a_change_deep_in_a_megabyte_is_found():
    filler = "word " * 100_000
    line = word_diff(f"{filler}old {filler}", f"{filler}new {filler}")
    assert [span for span in line if span[1] in ("removed", "added")] == [("old", "removed"), ("new", "added")]
    assert "".join(text for text, _ in word_diff("none", "find_order")) == "none find_order"
    assert sum(len(text) for text, _ in line) < 2000
