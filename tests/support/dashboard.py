"""Drives the dashboard by key presses, and reads its screen as text."""

import asyncio
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

from msgspec.structs import replace
from textual import events

from evaltui.core.settings import Settings
from evaltui.results.records import JudgeCalls, SuiteEnd, Usage
from evaltui.results.suite_state import SuiteState
from evaltui.tui.app import Dashboard
from tests.support import states

_KEY_NAMES = {
    "/": "slash",
    "?": "question_mark",
    "+": "plus",
    "*": "asterisk",
    "[": "left_square_bracket",
    "]": "right_square_bracket",
    " ": "space",
}


class RecordingWatch:
    """Stands in for `Watch`: it records commands, and the test changes the state."""

    def __init__(self, state, **settings):
        self.state, self.settings = state, Settings(**settings)
        self.session = SimpleNamespace(listeners=[])
        self.paused = False
        self.commands = []
        state.version += 1

    def changed(self):
        self.state.version += 1
        for listener in self.session.listeners:
            listener.changed()

    def rerun(self, suites=None, items=(), *, fresh_judge=False):
        self.commands.append(("rerun", suites, list(items), fresh_judge))

    def cancel(self):
        self.commands.append(("cancel",))

    def set_paused(self, paused):
        self.paused = paused
        self.changed()


class User:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def screen(self):
        return "\n".join(line.rstrip() for line in self.lines)

    def panel(self, name):
        region = self.app.screen.query_one(f"#{name}").region
        strips = self.app.screen._compositor.render_strips()[region.y : region.bottom]
        return "\n".join(strip.crop(region.x, region.right).text for strip in strips)

    def row(self, text, panel="items"):
        """The words of the panel's first row that has this text."""
        line = next((line for line in self.panel(panel).splitlines()[1:] if text in line), None)
        assert line is not None, f"no row has {text!r}:\n{self.screen}"
        return " ".join(line.strip("│┃▌ ").split())

    @property
    def selected(self):
        view = self.app.screen.view
        return view.shown.case_id(view.index)

    async def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, f"the condition never came true:\n{self.screen}"
            await self.pilot.pause(0.005)

    async def sees(self, text):
        await self.until(lambda: text in self.screen)

    async def settle(self):
        await self.pilot.pause(0)
        await self.until(lambda: self.app.settled or self.app.state.running)
        await self.pilot.pause(0)

    async def press(self, *keys):
        """All at once, as a fast typist or a slow connection would send them."""
        for key in keys:
            self.app.post_message(events.Key(_KEY_NAMES.get(key, key), key if len(key) == 1 else None))
        routed = asyncio.Event()
        self.app.call_later(routed.set)
        await asyncio.wait_for(routed.wait(), 30)
        await self.settle()

    async def click(self, text, panel="items", times=1):
        y, line = next((y, line) for y, line in enumerate(self.panel(panel).splitlines()) if text in line)
        await self.pilot.click(f"#{panel}", offset=(line.index(text), y), times=times)
        await self.settle()


@asynccontextmanager
async def using(subject, size=(120, 36), **options):
    """`subject` is a watch, or a `RunState` to show read-only."""
    if hasattr(subject, "session"):
        app = Dashboard(subject.state, subject.settings, watch=subject, **options)
    else:
        app = Dashboard(subject, options.pop("settings", Settings()), title="report.json", **options)
    async with app.run_test(size=size, notifications=True) as pilot:
        user = User(app, pilot)
        await user.settle()
        yield user


def judged(score, reason, calls=None):
    reply = f'{{"reason": "{reason}", "score": {score}}}'
    usage = () if calls else (Usage("acme/judge", 80, 20),)
    step = states.step("analyze", f"Rate it.\nBe fair to {score}.", reply, calls or JudgeCalls(1, 0), {"score": score})
    return states.scored(score, reason, [replace(step, usage=usage, instructions="You review replies.")])


def desk(tone=(0.9, 0.2, 0.6), name="desk", curt="No."):
    """Three cases, a gate, a judged threshold and a tracked scorer."""
    scorers = [states.gate("right_tool"), states.threshold(steps=states.JUDGED), states.tracked("brevity")]
    outputs = {"on-shelf": "Yes, we have it.", "missing": curt, "on-loan": "It is out."}
    items = [
        states.item(
            key,
            {"right_tool": 1, "tone": judged(score, "Warm." if score > 0.7 else "Curt."), "brevity": 0.5},
            input=f"Is it {key}?",
            output=output,
        )
        for (key, output), score in zip(outputs.items(), tone, strict=True)
    ]
    return states.suite(scorers, items, name=name, timeout=300)


def started(finished):
    """The same suite before any item has ended."""
    return SuiteState(finished.plan)


def finish(suite, finished):
    for index, item in enumerate(finished.items):
        if suite.items[index] is None:
            suite.add(index, item)
    suite.end(SuiteEnd(duration_ms=40.0))
