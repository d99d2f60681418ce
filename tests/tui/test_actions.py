"""Rerunning, editing, copying and saving a case, and that help, palette and manual list every key."""

import json
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from evaltui import load_cases
from evaltui.core.errors import UsageError
from evaltui.datasets.append import append_cases, case_of
from evaltui.tui import keys
from evaltui.tui.desktop import editor_command
from tests.support import states
from tests.support.dashboard import RecordingWatch, desk, using

ALL_KEYS = [key for group in keys.GROUPS.values() for key in group]


async def test_run_keys():
    watch = RecordingWatch(states.run(desk(), desk(name="other")))
    async with using(watch) as user:
        await user.press(*"rRafjix")
        assert watch.commands == [
            ("rerun", ["desk"], [], False),
            ("rerun", ["desk"], [], True),
            ("rerun", None, [], False),
            ("rerun", ["desk"], ["missing", "on-loan"], False),
            ("rerun", ["desk"], ["missing"], False),
            ("cancel",),
        ]


async def test_rerunning_failures_where_there_are_none_spends_nothing():
    watch = RecordingWatch(states.run(desk((1, 1, 1))))
    async with using(watch) as user:
        await user.press("f")
        await user.sees("No item of this suite is failing.")
        assert watch.commands == []


async def test_ctrl_c_cancels_and_a_second_one_quits():
    watch = RecordingWatch(states.run(desk()))
    async with using(watch) as user:
        await user.press("ctrl+c")
        assert watch.commands == [("cancel",)] and user.app.return_code is None
        await user.pilot.press("ctrl+c")
    assert user.app.return_code == 0


async def test_a_past_run_opened_while_watching_reruns_nothing():
    watch = RecordingWatch(states.run(desk()))
    async with using(watch) as user:
        user.app.screen.open_run(states.run(desk()), "run 1")
        await user.sees("read-only")
        await user.press(*"rRafix ")
        assert watch.commands == [] and not watch.paused and "run 1 read-only" in user.screen


async def test_the_palette_and_the_help_have_every_action():
    watch = RecordingWatch(states.run(desk()))
    async with using(watch, size=(200, 60)) as user:
        titles = {command.title for command in user.app.get_system_commands(user.app.screen)}
        assert {key.description for key in keys.RUN + keys.FIND + keys.COMPARE + keys.USE + keys.PANELS} <= titles
        await user.press("?")
        assert all(key.description in user.screen for key in ALL_KEYS)
        await user.press("escape", "ctrl+p")
        await user.sees("Search for commands")
        await user.press(*"Rerun all suites")
        await user.until(lambda: "key: a" in user.screen and "key: q" not in user.screen)
        await user.press("enter")
        await user.until(lambda: watch.commands)
        assert watch.commands == [("rerun", None, [], False)]


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """An editor that writes down its arguments and the file's text."""
    log, script = tmp_path / "opened.json", tmp_path / "an editor.py"
    script.write_text(
        f"import json, sys; json.dump([*sys.argv[1:], open(sys.argv[-1]).read()], open({str(log)!r}, 'w'))"
    )
    monkeypatch.setenv("EDITOR", f'"{sys.executable}" "{script}"')
    monkeypatch.chdir(tmp_path)
    return lambda: json.loads(log.read_text())


async def test_the_editor_opens_at_the_case_the_failing_line_the_scorer_and_the_suite(opened):
    for name in ("cases.csv", "demo_suite.py", "scorers.py"):
        Path(name).write_text(name)
    items = [states.item("a", {"tone": 1}, file="cases.csv", line=2), states.item("b", {"tone": states.errored()})]
    suite = states.suite([states.threshold(file="scorers.py", line=12)], items)
    async with using(states.run(suite)) as user:
        for key, line, name in (
            ("g", "+2", "cases.csv"),
            ("j", "+7", "demo_suite.py"),
            ("shift+tab", "+12", "scorers.py"),
            ("shift+tab", "+3", "demo_suite.py"),
        ):
            await user.press(key, "e")
            assert opened()[::2] == [line, name]


async def test_a_missing_editor_or_file_is_a_message(opened, monkeypatch):
    async with using(states.run(desk())) as user:
        await user.press("e")
        await user.sees("There is no file desk_suite.py here.")
        Path("desk_suite.py").touch()
        monkeypatch.setenv("VISUAL", "no-such-editor")
        await user.press("e")
        await user.sees("no-such-editor did not start")


@pytest.mark.parametrize(
    ("editor", "arguments"), [("code -w", ["-w", "--goto", "{}:7"]), ("hx", ["{}:7"]), ("vim", ["+7", "{}"])]
)
def test_each_editor_gets_the_line_in_its_own_way(editor, arguments, monkeypatch):
    monkeypatch.setenv("EDITOR", editor)
    assert editor_command("-a.py", 7)[1:] == [each.format(Path("-a.py").absolute()) for each in arguments]


async def test_copy_and_open_give_the_whole_of_a_value_that_is_shown_in_part(opened):
    output = "word " * 200_000
    async with using(states.run(desk(curt=output))) as user:
        await user.press("j", "y")
        assert json.loads(user.app.clipboard)["id"] == "missing"
        await user.press("enter", "j", "y", "o")
        assert user.app.clipboard == output == opened()[-1]
    assert not Path(opened()[0]).exists()


def append_case(path, suite, item):
    return append_cases(path, suite, [(item.id, case_of(suite, item))])[0]


async def test_an_item_becomes_a_case(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with using(states.run(desk())) as user:
        await user.press("j", "w", "enter")
        await user.sees('Added "missing-2" to regressions.jsonl')
        await user.press("w", "enter")
        await user.sees("has this case already")
        await user.press("escape")
    (case,) = load_cases(tmp_path / "regressions.jsonl")
    assert (case.id, case.input) == ("missing-2", "Is it missing?")


@pytest.mark.parametrize("before", [b'{"id": "a", "input": "old"}', b'\xef\xbb\xbf{"ID": "a", "input": "old"}\r\n\r\n'])
def test_appending_keeps_the_file_loadable(tmp_path, before):
    file = tmp_path / "cases.jsonl"
    file.write_bytes(before)
    item = states.item("a", {}, input="né\nw", ground_truth={"n": 1}, context=["c"], metadata={"tool": "t"})
    assert append_case(str(file), states.suite([], [item]), item) == "a-2"
    old, new = load_cases(file)
    assert (old.input, new.input, new.ground_truth, new.context) == ("old", "né\nw", {"n": 1}, ["c"])
    assert new.metadata == {"tool": "t"} and new.output is None and file.read_bytes().startswith(before)


def test_a_conversation_keeps_its_turns_and_a_log_becomes_a_question_with_history(tmp_path):
    file = tmp_path / "cases.jsonl"
    messages = [{"role": role, "content": text} for text in "ab" for role in ("user", "assistant")]
    chat = states.item("chat", {}, input=["a", "b"], messages=tuple(messages))
    log, plain = replace(chat, id="log", input=messages), states.item("plain", {})
    append_case(str(file), states.suite([], [chat]), chat)
    for item in (log, plain):
        append_case(str(file), states.suite([], [item], target=None), item)
    cases = load_cases(file)
    assert (cases[0].inputs, cases[2].output) == (["a", "b"], "answer")
    assert (cases[1].input, cases[1].history) == ("b", messages[:2])


@pytest.mark.parametrize(
    ("name", "data"), [("a.csv", b"input\n"), ("a.jsonl", b"{"), ("a.jsonl", "{}".encode("utf-16"))]
)
def test_a_file_that_would_not_load_is_left_alone(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UsageError, match="jsonl"):
        append_case(str(tmp_path / name), desk(), desk().items[0])
    assert (tmp_path / name).read_bytes() == data
