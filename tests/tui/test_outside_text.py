"""Markup, escape sequences, wide scripts and huge values are only ever text, at any size of screen."""

import random

import pytest
from rich.cells import cell_len

from evaltui.presentation.styled import text_of
from evaltui.tui.widgets.lines import fit, wrap
from tests.support import states
from tests.support.dashboard import RecordingWatch, using

MARKUP = "[/dim] x[0] [b"
NASTY = "\x1b]0;title\x07\x1b[2J\r\x00\t図書館 👩‍👩‍👧 e\u0301 \u202e\n[/bold]"


def varied(text):
    state = states.varied_run(text)
    state.suites[0].previous = states.varied_run(f"{text[:50]} once").suites[0]
    state.trigger = text
    return RecordingWatch(state)


async def test_markup_is_literal_in_tables_traces_prompts_and_notifications(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with using(varied(MARKUP), size=(200, 60)) as user:
        await user.press("j")
        for panel in ("verdict", "suites", "scorers", "items", "trace"):
            assert MARKUP in user.panel(panel)
        assert f"ValueError: {MARKUP}" in user.panel("items") and f"output  {MARKUP}" in user.panel("trace")
        await user.press("w")
        await user.sees(f'Append "{MARKUP}" as a case')
        await user.press("enter")
        await user.sees(f'Added "{MARKUP}-2"')


@pytest.mark.parametrize("text", [NASTY, NASTY + "図 word [b] " * 100_000], ids=["escapes", "megabyte"])
async def test_every_screen_stays_in_its_cells_and_sends_no_control_character(text):
    async with using(varied(text)) as user:
        for keys in (["j", "*"], ["j", "j"], ["enter", "G"], ["escape", "d"], ["escape", "c"], ["escape", "]"]):
            await user.press(*keys)
            assert {cell_len(line) for line in user.lines} == {120}
            assert not set("\x1b\x07\r\x00\t\u202e") & set(user.screen)


async def test_random_keys_at_random_sizes_break_nothing():
    chance = random.Random(7)
    keys = [*"jjjkhlgGnNvs[]+*dcHrfit?y", "enter", "enter", "tab", "shift+tab", "escape", "escape", "pagedown"]
    async with using(varied(NASTY)) as user:
        for size in ((80, 24), (1, 1), (20, 5), (200, 60), (50, 12), (100, 3)):
            await user.pilot.resize_terminal(*size)
            for _ in range(4):
                await user.press(*chance.choices(keys, k=8))
            assert {cell_len(line) for line in user.lines} == {size[0]}


def test_wrapping_loses_nothing_and_fitting_is_exact():
    chance = random.Random(2)
    for _ in range(400):
        spans = [
            ("".join(chance.choices(["ab", "c", " ", "\n", "図", "e\u0301", "👍"], k=9)), style) for style in "xyz"
        ]
        width = chance.randrange(2, 20)
        rows = list(wrap(spans, width))
        assert all(cell_len(text_of(row)) <= width for row in rows)
        for text, style in spans:
            assert "".join(part for row in rows for part, own in row if own == style).replace(" ", "") == "".join(
                text.split()
            )
        assert cell_len(text_of(fit([(text.replace("\n", ""), style) for text, style in spans], width))) == width
