"""Variants through `run_evals`: their definition, the statistics, and what the leaderboard may claim."""

import random
import re

import pytest

from evaltui import (
    Case,
    Run,
    ScriptedModel,
    SuiteError,
    Threshold,
    Turn,
    create_scorer,
    grid,
    run_evals_sync,
    scorers,
    step,
    tool,
)
from evaltui.analysis.significance import holm, two_sided_p
from evaltui.analysis.statistics import sign_flip_p
from evaltui.analysis.variant_scores import CaseScores, compare_variants
from evaltui.results.plan_records import ScorerInfo


def read_mark(ctx):
    if ctx.run.output == "?":
        raise ValueError("cannot judge")
    return int(ctx.run.output)


RIGHT = create_scorer(id="right").generate_score(read_mark)


def play(number, marks):
    if marks[int(number)] == "!":
        raise RuntimeError("down")
    return marks[int(number)]


def race(scorers=(RIGHT,), **options):
    """Each other option is a variant: its answers, where ! is the target's error and ? the scorer's."""
    marks = {name: options.pop(name) for name in list(options) if name not in ("gates", "ship", "max_errors", "repeat")}
    data = [{"id": str(n), "input": str(n)} for n in range(len(next(iter(marks.values()))))]
    return run_evals_sync(data=data, target=play, variants=grid(marks=marks), scorers=scorers, cache=False, **options)


def rows(result):
    return {row.variant: row for row in result.leaderboard.rows}


def judge_by(pick):
    def reply(request):
        answers = re.findall(r"<answer_[ab]-\w+>\n(.*?)\n</answer_", request.prompt, re.S)
        return {"reason": "Because.", "winner": pick(*answers)}

    return scorers.preference("Higher", model=ScriptedModel(reply), id="liked")


HIGHER = judge_by(lambda a, b: "A" if a > b else "B")


def test_grid_names_the_product():
    assert grid(model=["a", "b"], prompt={"short": "Be brief."}) == {
        "a, short": {"model": "a", "prompt": "Be brief."},
        "b, short": {"model": "b", "prompt": "Be brief."},
    }


@pytest.mark.parametrize(
    "choices", [{}, {"model": "gpt"}, {"model": []}, {"model": ["a", "a"]}, {"model": [object()]}, {"p": ["a\nb"]}]
)
def test_a_grid_that_would_lose_or_misname_a_variant_is_refused(choices):
    with pytest.raises(SuiteError, match="grid"):
        grid(**choices)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variants": {}}, "must be a dict"),
        ({"variants": ["a"]}, "must be a dict"),
        ({"variants": {"a": "gpt"}}, 'variant "a" is str'),
        ({"variants": {"a": {"marks": "1"}, "b": {"mark": "1"}}}, "unexpected keyword argument 'mark'"),
        ({"variants": {"a": {"marks": "1"}, "b": {}}}, "missing a required argument"),
        ({"variants": {"mini": {"marks": "1"}}, "ship": "mni"}, 'Did you mean "mini"'),
        ({"ship": "a"}, "it has none"),
    ],
)
def test_a_mistake_in_any_variant_is_found_before_a_call(options, message):
    calls = []
    with pytest.raises(SuiteError, match=message):
        run_evals_sync(data=[{"input": "0"}], target=lambda q, marks: calls.append(q), scorers=[RIGHT], **options)
    assert not calls


def test_published_values():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert two_sided_p([1] * 4 + [-1] + [0] * 25) == pytest.approx(0.375)
    assert two_sided_p([0] * 30) == 1
    result = race([RIGHT, HIGHER], old="0" * 15 + "1" * 15, new="1" * 15 + "0" * 5 + "1" * 10)
    new = rows(result)["new"]
    right, liked = new.against_control["right"], new.against_control["liked"]
    assert (right.difference, *right.interval, right.p_value) == pytest.approx(
        (1 / 3, 0.0464, 0.5786, 0.0414), abs=1e-4
    )
    assert [new.scores["liked"], *(0.5 + end for end in liked.interval)] == pytest.approx(
        [0.6667, 0.5232, 0.7893], abs=1e-4
    )
    counts = new.preferences["liked"]
    assert (counts.wins, counts.ties, counts.losses, counts.flips) == (15, 10, 5, 0)
    assert right.significant and liked.significant and result.leaderboard.best == "new"
    assert result.variants["new"].judge_calls["liked"].live == 40  # equal answers tie with no call


@pytest.mark.parametrize("shift", [0.01, 0.03, 0.05])
def test_the_shortcut_for_many_graded_scores_agrees_with_the_full_test(shift):
    chance = random.Random(2)
    differences = [chance.uniform(-1, 1) + shift for _ in range(1000)]
    assert two_sided_p(differences) == pytest.approx(2 * sign_flip_p(differences), rel=0.05)


def test_more_variants_need_more_evidence():
    old, new = "0" * 15 + "1" * 15, "1" * 15 + "0" * 5 + "1" * 10
    result = race(old=old, new=new, same=old)
    test = rows(result)["new"].against_control["right"]
    assert (test.p_value, test.significant, result.leaderboard.best) == (pytest.approx(0.0828, abs=1e-4), False, None)


def test_trials_are_not_more_cases():
    assert not rows(race(old="000", new="111", repeat=20))["new"].against_control["right"].significant


def test_equal_variants_are_told_apart_in_at_most_one_run_in_twenty():
    chance, info = random.Random(1), ScorerInfo("right", "tracked", {})

    def any_differs():
        control, *others = (
            CaseScores({str(n): chance.random() < 0.7 for n in range(60)}, set(), set()) for _ in range(6)
        )
        return min(holm([compare_variants(other, control, info).p_value for other in others])) <= 0.05

    assert sum(any_differs() for _ in range(600)) <= 30


@pytest.mark.parametrize("error", "!?")
def test_failing_on_the_hard_cases_does_not_help(error):
    result = race(old="1" * 20 + "0" * 10, new="1" * 10 + error * 20, max_errors=30)
    assert result.variants["new"].scores["right"] == 1
    assert [row.variant for row in result.leaderboard.rows] == ["old", "new"]
    assert rows(result)["new"].scores["right"] == pytest.approx(1 / 3)
    assert rows(result)["new"].against_control["right"].direction != "better"


@pytest.mark.parametrize(
    ("old", "new"), [("!" * 20 + "1" * 10, "1" * 27 + "000"), *((e * 20 + "1" * 10, "1" * 30) for e in "!?")]
)
def test_an_outage_of_the_control_makes_no_winner(old, new):
    result = race(old=old, new=new, max_errors=30)
    assert not rows(result)["new"].against_control["right"].significant and result.leaderboard.best is None


def test_a_variant_that_breaks_down_is_worse_but_one_that_the_judge_failed_on_is_undecided():
    found = rows(race(old="1" * 30, broken="!" * 20 + "1" * 10, unjudged="?" * 20 + "1" * 10, max_errors=30))
    tests = {name: found[name].against_control["right"] for name in ("broken", "unjudged")}
    assert (tests["broken"].direction, tests["broken"].significant) == ("worse", True)
    assert not tests["unjudged"].significant


def test_lower_can_be_better():
    toxic = create_scorer(id="toxic", higher_is_better=False).generate_score(read_mark)
    result = race([toxic], old="1" * 10, new="0" * 10, broken="!" * 10)
    assert result.leaderboard.rows[0].variant == "new"
    assert rows(result)["new"].against_control["toxic"].direction == "better"
    assert rows(result)["broken"].scores["toxic"] == 1


def test_every_variant_counts_unless_one_is_shipped():
    result = race([], gates=[RIGHT], old="11", new="10")
    assert (result.verdict, result.variant) == ("failed", "new")
    with pytest.raises(AssertionError, match=r"\[new\]"):
        result.assert_passed()
    shipped = race([], gates=[RIGHT], new="10", old="11", ship="old")
    shipped.assert_passed()
    assert (shipped.verdict, shipped.leaderboard.control) == ("passed", "old")
    with pytest.raises(AssertionError):
        shipped.variants["new"].assert_passed()


def test_a_judge_that_always_picks_the_first_answer_gives_only_ties():
    counts = rows(race([judge_by(lambda a, b: "A")], old="0101", new="1010"))["new"].preferences["liked"]
    assert (counts.wins, counts.ties, counts.losses, counts.flips, counts.first_picks) == (0, 4, 0, 4, 8)


def test_a_win_needs_both_orders():
    half = judge_by(lambda a, b: "a" if a > b else "Tie.")
    assert half.run_sync(input="q", output="1", control=Run(input="q", output="0")).score == 0.5
    assert HIGHER.run_sync(input="q", output="1", control=Run(input="q", output="0")).score == 1
    assert judge_by(lambda a, b: "A").run_sync(input="q", output=" ", control=Run(input="q", output="0")).score == 0


def test_a_bound_on_preference_spares_the_control_and_needs_evidence():
    bounded = [Threshold(HIGHER, min=0.5)]
    assert race(bounded, old="00", new="11").verdict == "passed"
    new = race(bounded, old="0!", new="11").variants["new"]
    assert not new.complete and "the control had an error" in new.items[1].results["liked"].not_scorable.reason
    assert not run_evals_sync(data=[{"input": "q", "output": "1"}], scorers=bounded, cache=False).complete


def test_the_control_has_its_own_turns_tools_and_steps():
    @tool
    def look_up(name):
        return name

    @step
    def draft(name):
        return f"draft of {name}"

    def chat(question, name):
        draft(name)
        return f"{look_up(name)} on {question}"

    seen = {}

    def spy(id, read):
        def note(ctx):
            if ctx.run.control is not ctx.run:
                seen[id] = read(ctx.run.control)
            return 1

        return create_scorer(id=id).generate_score(note)

    def texts(run):
        return [message.content for message in run.messages if message.content]

    first = Turn("one", scorers=[spy("first", texts), spy("step", lambda run: run.output).on_step("draft")])
    second = Turn("two", scorers=[spy("second", lambda run: (texts(run), run.output_text, len(run.tool_calls)))])
    whole = [spy("whole", texts), spy("calls", lambda run: [call.args for call in run.tool_calls])]
    run_evals_sync(data=[Case(turns=[first, second])], target=chat, variants=grid(name=["a", "b"]), scorers=whole)

    said = ["one", "a on one", "two", "a on two"]
    assert seen == {
        "first": said[:2],
        "step": "draft of a",
        "second": (said, "a on two", 1),
        "whole": said,
        "calls": [{"name": "a"}] * 2,
    }
