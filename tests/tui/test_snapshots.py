"""Whole screens, as text. `UPDATE_SNAPSHOTS=1 pytest tests/tui` writes them anew."""

import os
from pathlib import Path

import pytest

from tests.support import states
from tests.support.dashboard import RecordingWatch, desk, using


@pytest.mark.parametrize(
    ("name", "size", "keys"),
    [
        ("board-80x24", (80, 24), ["n"]),
        ("trace-80x24", (80, 24), ["n", "enter", "*"]),
        ("diff-80x24", (80, 24), ["d"]),
        ("board-120x24", (120, 24), ["n"]),
        ("board-200x24", (200, 24), ["n"]),
    ],
)
async def test_snapshot(name, size, keys):
    suite = desk()
    suite.previous = desk((0.9, 0.9, 0.6), curt="Sorry, no.")
    state = states.run(suite, desk((1, 1, 1), name="returns"), duration_ms=400)
    state.trigger = "prompts/desk.md changed"
    async with using(RecordingWatch(state), size=size) as user:
        await user.press(*keys)
        screen = user.screen + "\n"
    file = Path(__file__).with_name("snapshots") / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        file.write_text(screen, encoding="utf-8")
    assert screen == file.read_text(encoding="utf-8")
