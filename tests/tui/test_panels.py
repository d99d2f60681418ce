"""What the verdict line and the panels say."""

import pytest
from msgspec.structs import replace

from evaltui.analysis.pricing import use_prices
from evaltui.core.settings import Price
from evaltui.results.events import ItemProgress
from evaltui.results.records import Attempt, JudgeCalls, Span, Spending, Usage
from tests.support import states
from tests.support.dashboard import RecordingWatch, desk, finish, judged, started, using


async def test_the_verdict_is_provisional_until_the_end_and_a_missed_gate_fails_it_at_once():
    whole = states.suite_of_scores(states.gate(), [1, 0, 1])
    suite = started(whole)
    watch = RecordingWatch(states.run(suite))
    async with using(watch) as user:
        assert "RUNNING" in user.lines[0]
        suite.add(0, whole.items[0])
        await user.sees("PASSED")
        assert "provisional" in user.lines[0] and "1/3" in user.lines[1]
        suite.add(1, whole.items[1])
        await user.sees("FAILED")
        assert "provisional" in user.lines[0] and "gate gate missed on 1 of 2" in user.lines[0]
        finish(suite, whole)
        watch.changed()
        await user.until(lambda: "provisional" not in user.screen)
        assert "FAILED" in user.lines[0] and "3/3" in user.lines[1]


async def test_an_item_under_way_names_its_step_its_time_and_its_wait():
    whole = desk()
    suite = started(whole)
    partial = replace(whole.items[0], results={"right_tool": states.scored(1)})
    suite.active = {
        0: ItemProgress(partial, "tone", "analyze", 4200, waiting="rate limited, retrying in 2 s"),
        1: ItemProgress(replace(whole.items[1], output=None, results={}), None, "target", 1500),
    }
    async with using(RecordingWatch(states.run(suite))) as user:
        assert "on-shelf ✓ analyze… ·" in user.row("on-shelf")
        assert "target… 1.5 s" in user.row("missing")
        assert user.row("on-loan") == "· on-loan"
        assert "analyze… 4.2 s" in user.panel("trace")
        assert "1 call waiting: rate limited, retrying in 2 s" in user.panel("verdict")


async def test_an_error_a_skip_and_a_low_score_look_different_without_colour(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    results = [states.errored(), states.skipped(), states.skipped(lacks_evidence=True), 0, 1]
    async with using(states.run(states.suite_of_scores(states.threshold(), results))) as user:
        rows = [user.row(f"c{number}").removesuffix(" answer") for number in range(5)]
        assert rows == ["! c0 ! error", "✓ c1 n/a", "! c2 ? n/a", "◐ c3 0.00◐", "✓ c4 1.00"]
        assert "INCOMPLETE" in user.lines[0] and "2/5" in user.row("tone", "scorers")
        styles = [segment.style for strip in user.app.screen._compositor.render_strips() for segment in strip]
        assert all(each.color is None or each.color.is_default for each in styles if each)
        assert any(each.reverse for each in styles if each), "the cursor must show"


@pytest.mark.parametrize(
    ("model", "prices", "shown"),
    [("acme/judge", {}, "cost unknown"), ("acme/judge", {"judge": Price(10, 50)}, "$0.0150")],
)
async def test_cost_is_known_or_unknown_and_never_zero(model, prices, shown):
    suite = desk()
    suite.spending = Spending({"tone": JudgeCalls(3, 25)}, (Usage(model, 1000, 100),))
    use_prices(prices)
    async with using(states.run(suite)) as user:
        assert f"judge 3 live 25 cached, {shown} · 1,100 tokens" in user.lines[1]


async def test_scorers_show_role_mean_change_noise_and_judge_calls():
    suite = desk()
    suite.previous = desk(tone=(0.9, 0.9, 0.9))
    async with using(states.run(suite), size=(200, 60)) as user:
        tone = user.row("tone", "scorers")
        assert tone.startswith("◐ tone ≥ 0.70 0.57≈") and "▼0.33" in tone and tone.endswith("3 live")
        assert user.row("brevity", "scorers").endswith("0 no judge")
        assert "tone: too close to call [0." in user.panel("scorers")
        assert "0.20 ▼" in user.row("missing") and "▼" not in user.row("on-shelf")
        await user.press("shift+tab", "j", "j")
        assert "Scorer · brevity" in user.screen and "0.50 over 3 of 3" in user.panel("trace")


async def test_reuse_cache_network_and_the_cause_of_a_rerun_are_marked():
    online = states.scored(1, steps=[states.step("generate_score", used_network=True)])
    item = states.item("a", {"tone": judged(1, "Fine.", JudgeCalls(0, 1)), "lookup": online}, reused=True)
    suite = states.suite([states.threshold(steps=states.JUDGED), states.tracked("lookup")], [item])
    suite.target_note = "target called again: agent.py changed"
    state = states.run(suite)
    state.trigger = "evals/agent.py changed"
    async with using(RecordingWatch(state)) as user:
        assert user.row(" a ").startswith("✓ ↺ a 1.00 ↺ 1.00")
        assert user.row("lookup", "scorers").endswith("0 ⚠ network")
        assert "↻ evals/agent.py changed" in user.lines[0] and "1 reused" in user.lines[1]
        assert "target called again" in user.panel("items") and "↺ reused" in user.panel("trace")


async def test_unstable_cases_are_flagged_and_each_trial_opens():
    suite = states.suite_of_scores(states.threshold(), [[1, 1, 1, 1], [1, 0, 1, 0]])
    async with using(states.run(suite)) as user:
        assert user.row("c1 #2").startswith("◐± c1 #2") and "±" not in user.row("c0 #1")
        await user.press("v", "v", "v", "v", "g", "j")
        assert "4 of 8" in user.panel("items") and "Trace · c1 (trial 2)" in user.screen
        assert "tone  0.00" in user.panel("trace")


async def test_a_trace_opens_down_to_prompts_replies_attempts_and_tracebacks():
    attempts = (Attempt(5.0, "not JSON", "I refuse"), Attempt(7.0))
    tone = judged(0.2, "Curt.")
    tone = replace(tone, steps=(replace(tone.steps[0], attempts=attempts, model="acme/judge"),))
    broken = states.errored()
    broken = replace(broken, error_detail=replace(broken.error_detail, traceback="demo_suite.py:7 in check"))
    call = {"name": "find_book", "args": {"title": "Dune"}, "result": {"copies": list(range(40))}}
    messages = ({"role": "user", "content": "Dune?"}, {"role": "assistant", "content": "Here.", "tool_calls": [call]})
    item = states.item("a", {"tone": tone, "check": broken}, messages=messages, logs="debug 1\n", ground_truth="Dune")
    suite = states.suite([states.threshold(steps=states.JUDGED), states.tracked("check")], [item])
    async with using(states.run(suite), size=(100, 200)) as user:
        assert "Rate it." not in user.screen
        await user.press("enter", "+", "*")
        for text in (
            "ground truth  Dune",
            'arguments  {title: "Dune"}',
            "copies  40 items",
            "assistant  Here.",
            "printed  debug 1",
            "analyze         prompt    1.0 ms  judge 1 live",
            "80 tokens in, 20 out · 2 attempts",
            "instructions  You review replies.",
            "│ Be fair to 0.2.",
            "attempt 1 reply  I refuse",
            'raw reply  {"reason": "Curt.", "score": 0.2}',
            "KeyError: 'steps'",
            "return run['steps']",
            "demo_suite.py:7 in check",
        ):
            assert text in user.screen
        await user.click("copies  40 items", "trace")
        assert "copies  [0, 1, 2," in user.screen


async def test_a_whole_request_opens_only_on_request():
    request = {"system": "Be brief.", "messages": [{"role": "user", "content": "Dune?"}], "seed": None}
    span = Span(
        "1", None, "model", "acme/chat", 0, 20, request, {"role": "assistant", "content": "Yes."}, None, None, True
    )
    async with using(states.run(states.suite([], [states.item("a", {}, spans=(span,))]))) as user:
        assert "system  Be brief." in user.screen and 'model acme/chat  20 ms  ↺ replayed  → "Yes."' in user.screen
        await user.press("enter", "+", "*")
        assert "user  Dune?" in user.screen and "seed" not in user.screen
        await user.click("whole request and reply", "trace")
        assert "seed: null" in user.screen


async def test_suites_that_run_at_once_each_show_their_progress_and_leave_the_selection_alone():
    wholes = [desk(name=name) for name in ("desk", "returns", "shelves")]
    first, second, third = map(started, wholes)
    watch = RecordingWatch(states.run(second, third))
    async with using(watch) as user:
        await user.press("j")
        watch.state.suites = [first, second, third]
        finish(third, wholes[2])
        second.add(0, wholes[1].items[0])
        first.add(2, wholes[0].items[2])
        first.add(1, wholes[0].items[1])
        await user.sees("6/9")
        rows = [line.strip("│▌ ").split()[1:] for line in user.panel("suites").splitlines()[1:4]]
        assert rows == [["desk", "0.40", "66%"], ["returns", "0.90", "33%"], ["shelves", "0.57", "3"]]
        assert "Scorers · returns" in user.screen and user.selected == "missing" and "provisional" in user.lines[0]


async def test_the_top_suite_is_shown_until_the_first_key_whichever_loaded_first():
    watch = RecordingWatch(states.run(desk(name="returns")))
    async with using(watch) as user:
        watch.state.suites = [desk(), *watch.state.suites]
        watch.changed()
        await user.sees("Scorers · desk")


async def test_a_suite_without_evidence_says_how_to_apply_a_scorer_to_some_cases():
    suite = states.suite_of_scores(states.threshold(), [1, states.skipped(lacks_evidence=True)])
    async with using(states.run(suite), size=(179, 30)) as user:
        await user.press("shift+tab", "shift+tab")
        assert "scorer.when(" in user.panel("trace")


async def test_the_diff_names_a_lost_score_and_pairs_a_scorer_with_its_former_id():
    suite = states.suite_of_scores(replace(states.threshold(), former_ids=("old",)), [states.errored(), 1])
    suite.previous = states.suite_of_scores(replace(states.threshold(), id="old"), [1, 1])
    async with using(states.run(suite), size=(179, 30)) as user:
        await user.press("d")
        assert "1 lost their score" in user.panel("means") and "1.00 → error" in user.panel("words")


async def test_long_prompts_replies_and_reasons_can_be_read_whole_at_80_columns():
    def words(name):
        return [f"{name}{number}" for number in range(40)]

    def result(score):
        step = states.step(prompt=" ".join(words("ask")), reply=" ".join(words("say")), calls=JudgeCalls(1, 0))
        return states.scored(score, " ".join(words("why")), [step])

    suite = states.suite_of_scores(states.threshold(steps=states.JUDGED), [result(1), result(0)])
    async with using(states.run(suite), size=(80, 24)) as user:
        await user.press("*")
        for key in ("g", "G"):
            await user.press(key, "enter", "g")
            seen = user.screen
            await user.press("G")
            seen += user.screen
            assert {*words("ask"), *words("say"), *words("why")} <= set(
                seen.replace("┃", " ").replace("│", " ").split()
            )
            await user.press("escape")


async def test_a_broken_suite_shows_its_error_above_its_stale_results():
    broken = states.unloaded_suite("desk")
    broken.previous = desk()
    async with using(RecordingWatch(states.run(broken))) as user:
        assert "INCOMPLETE" in user.lines[0] and "did not load" in user.lines[0]
        assert "SyntaxError: invalid syntax" in user.panel("trace") and "2 | def (" in user.panel("trace")
        assert "STALE" in user.panel("items") and "STALE" in user.panel("scorers") and "missing" in user.panel("items")


async def test_an_error_in_another_suite_shows_at_the_top_and_n_leads_to_it():
    async with using(RecordingWatch(states.run(desk((1, 1, 1)), states.unloaded_suite()))) as user:
        assert user.lines[2].strip() == "! broken_suite.py:2: SyntaxError: invalid syntax"
        await user.press("n")
        assert "2 | def (" in user.panel("trace")


async def test_a_pass_is_not_shown_as_current_after_an_edit_during_a_pause():
    suite = desk(tone=(1, 1, 1))
    watch = RecordingWatch(states.run(suite))
    async with using(watch) as user:
        assert "PASSED" in user.lines[0]
        suite.stale = True
        await user.press(" ")
        assert user.lines[0].split()[:2] == ["PAUSED", "STALE"] and "space resume" in user.lines[-1]


async def test_with_no_suites_it_says_how_to_make_one_and_no_key_breaks():
    async with using(RecordingWatch(states.run()), size=(80, 24)) as user:
        await user.press(*"jknN[]vsdbcfirweyo+*lhG", "enter", "tab", "escape", "escape")
        assert "NOTHING RAN" in user.screen and "evaltui init" in user.screen and "suite = Suite(" in user.screen


async def test_items_show_time_and_cost_and_the_bar_only_what_this_save_spent():
    items = [
        states.item("known", {"gate": states.scored(1)}, duration_ms=1500, model_calls=1, cost=0.0123),
        states.item("unpriced", {"gate": states.scored(1)}, duration_ms=20, model_calls=1),
    ]
    ran, earlier = (states.suite([states.gate()], items, name=name, target="agent") for name in "ab")
    ran.spending = Spending(target_usage=(Usage("m", 9, 1, cost=0.84),))
    earlier.spending, earlier.carried_over = Spending({"gate": JudgeCalls(7, 0)}, (Usage("m", 9, 1, cost=5),)), True
    async with using(states.run(ran, earlier), size=(120, 24)) as user:
        assert "target $0.8400 · judge 0 · 10 tokens" in user.lines[1]
        rows = [" ".join(line.split()) for line in user.lines]
        assert any("known ✓ 1.5 s $0.0123" in row for row in rows)
        assert any("unpriced ✓ 20 ms ?" in row for row in rows)


async def test_a_system_prompt_takes_one_row_until_it_is_opened():
    request = {"system": "Be brief.\n" * 5 + "The last rule.", "messages": [{"role": "user", "content": "Dune?"}]}
    call = Span("1", None, "model", "acme/chat", 0, 20, request, None, None, None, False)
    suite = states.suite([states.gate()], [states.item("a", {"gate": 1}, spans=(call,))])
    async with using(states.run(suite)) as user:
        assert sum("Be brief." in line for line in user.lines) == 1 and "The last rule." not in user.screen
        await user.press("enter", "*")
        await user.sees("The last rule.")
