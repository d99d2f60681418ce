"""Filters, sorting, jumps and the mouse, and that nothing else moves the selection."""

import random

from msgspec.structs import replace
from textual import events

from evaltui.tui.listing import Listing, Query
from tests.support import states
from tests.support.dashboard import RecordingWatch, desk, finish, started, using


def listed(user):
    view = user.app.screen.view
    return [view.shown.case_id(view.listing[row]) for row in range(len(view.listing))]


async def test_typing_a_filter_narrows_inverts_and_runs_nothing():
    watch = RecordingWatch(states.run(desk(tone=(0.9, 0.2, 0.9))))
    async with using(watch) as user:
        await user.press("/", *"warm")  # a and r are keys that rerun, and w one that writes
        await user.sees("2 of 3")
        assert listed(user) == ["on-shelf", "on-loan"]
        await user.press("home", "!")
        await user.sees("1 of 3")
        await user.press("enter")
        assert listed(user) == ["missing"] and user.selected == "missing" and "/!warm" in user.panel("items")
        await user.press("/", *"zq")
        await user.sees("3 of 3")
        await user.press("escape")
        assert len(listed(user)) == 3 and "q quit" in user.lines[-1] and watch.commands == []


async def test_keys_typed_right_after_a_filter_act_on_the_filtered_list():
    watch = RecordingWatch(states.run(desk()))
    async with using(watch) as user:
        await user.press("/", *"onx", "backspace", "-", "enter", "j", "i")
        await user.until(lambda: watch.commands)
        assert watch.commands == [("rerun", ["desk"], ["on-loan"], False)]


async def test_state_filters():
    suite = states.suite_of_scores(states.threshold(), [1, 0, states.errored(), 0.9])
    suite.previous = states.suite_of_scores(states.threshold(), [1, 0, states.errored(), 0.8])
    async with using(states.run(suite)) as user:
        for expected in (["c1", "c2"], ["c2"], ["c3"], ["c0", "c1", "c2", "c3"]):
            await user.press("v")
            assert listed(user) == expected


async def test_sorting_puts_the_worst_first_whichever_way_is_better():
    scorers = [states.tracked("high"), states.threshold("low", min=None, max=0.5)]
    scores = [0.5, states.errored(), 0.1, 0.9]
    suite = states.suite(scorers, [states.item(f"c{n}", {"high": each, "low": each}) for n, each in enumerate(scores)])
    async with using(states.run(suite)) as user:
        for keys, order in (("s", "2031"), ("s", "3021"), ("s", "0123"), ("ls", "3021")):
            await user.press(*keys)
            assert listed(user) == [f"c{n}" for n in order]


async def test_next_failure_goes_through_the_suites_and_round():
    state = states.run(desk(name="a"), desk((1, 1, 1), name="b"), desk((0, 1, 1), name="c"))
    async with using(RecordingWatch(state)) as user:
        visited = []
        for key in "nnnnN":
            await user.press(key)
            visited.append(f"{user.app.screen.view.suite.name} {user.selected}")
        assert visited == ["a missing", "a on-loan", "c on-shelf", "a missing", "c on-shelf"]


async def test_streaming_and_reruns_never_move_the_selection():
    info = states.threshold()
    whole = states.suite_of_scores(info, [n / 200 for n in range(100)])
    watch = RecordingWatch(states.run(whole))
    async with using(watch) as user:
        await user.press("v", "s", *"j" * 40)
        assert user.selected == "c40"
        # The cases come back in another order, and the selected one is no longer failing.
        items = [replace(each, results={"tone": states.scored(each.id == "c40")}) for each in reversed(whole.items)]
        again = states.suite([info], items)
        suite = started(again)
        watch.state.suites = [desk(name="earlier"), suite]
        watch.changed()
        await user.sees("0 of 100")
        for index in range(30):
            suite.add(index, again.items[index])
        await user.sees("30 of 100")
        assert user.selected == "c40" and "▌· " in user.panel("items")
        finish(suite, again)
        watch.changed()
        await user.sees("99 of 100")
        assert user.selected == "c40" and "Trace · c40" in user.screen and user.row("▌").startswith("✓ c40 1.00")


async def test_from_a_mean_two_keys_lead_to_the_worst_item_and_that_scorer():
    async with using(states.run(desk())) as user:
        await user.press("shift+tab", "j", "enter", "enter")
        assert user.selected == "missing" and user.row("▌", "trace") == "▾ ◐ tone 0.20"
        await user.press("j", "j", "l", "escape", "G")
        assert user.selected == "on-shelf" and "Be fair to 0.9." in user.screen, "folds carry over to the next item"


async def test_the_mouse_selects_sorts_scrolls_and_presses_keys():
    long = states.suite_of_scores(states.threshold(), [1] * 200, name="long")
    watch = RecordingWatch(states.run(desk(), long))
    async with using(watch) as user:
        await user.click("on-loan")
        assert user.selected == "on-loan"
        await user.click("tone")
        assert listed(user) == ["missing", "on-loan", "on-shelf"]
        await user.click("rerun", "footer")
        assert watch.commands == [("rerun", ["desk"], [], False)]
        await user.click("long", "suites")
        panel = user.app.screen.items
        panel.post_message(events.MouseScrollDown(panel, 5, 5, 0, 0, 0, False, False, False))
        await user.until(lambda: "c0 " not in user.panel("items"))
        await user.pilot.mouse_down("#items", offset=(panel.size.width - 1, panel.size.height - 2))
        await user.sees("c199")
        assert user.selected == "c0"


async def test_thirty_scorers_scroll_into_view_at_80_by_24():
    scorers = [states.tracked(f"s{n:02}") for n in range(30)]
    suite = states.suite(scorers, [states.item("a", {each.id: n / 100 for n, each in enumerate(scorers)})])
    async with using(states.run(suite), size=(80, 24)) as user:
        assert "s29" not in user.screen
        await user.press(*"l" * 29)
        assert user.row(" a ").endswith("0.28 0.29") and "s29" in user.panel("scorers") and "of 30" in user.screen


def test_a_listing_that_follows_a_run_equals_one_made_at_its_end():
    chance = random.Random(4)
    whole = states.suite_of_scores(states.threshold(), [round(chance.random(), 1) for _ in range(500)])
    score = [item.results["tone"].score for item in whole.items]
    for state, text in (("all", ""), ("failing", ""), ("failing", "!c1")):
        suite = started(whole)
        listing = Listing(suite, Query(text, state, "tone"), None, frozenset(), None)
        for index in chance.sample(range(500), 500):
            suite.add(index, whole.items[index])
            if chance.random() < 0.02:
                listing.catch_up()
        while listing.behind:
            listing.catch_up()
        kept = [n for n in range(500) if (state == "all" or score[n] < 0.7) and not (text and "c1" in f"c{n}")]
        assert [listing[row] for row in range(len(listing))] == sorted(kept, key=score.__getitem__)
