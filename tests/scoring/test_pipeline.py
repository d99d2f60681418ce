import math
from decimal import Decimal

import pytest
from pydantic import BaseModel

from evaltui import (
    Judge,
    Prompt,
    Run,
    ScorerRunError,
    SuiteError,
    Threshold,
    ToolCall,
    Trajectory,
    TrajectoryStep,
    checks,
    create_scorer,
    known,
    no_evidence,
    not_scorable,
)
from evaltui.context.awaiting import Driver
from evaltui.context.call import ItemContext
from evaltui.scoring.pipeline import ScorerCall
from evaltui.traces.trace import Trace
from tests.support.scoring import Script, agent_run, lacks_evidence
from tests.support.stand_in import StandIn

BASE = create_scorer("s")


class Tone(BaseModel):
    polite: bool


TONE = Prompt(output_schema=Tone, create_prompt=lambda ctx: ctx.run.output_text)


def judged(script, **options):
    return create_scorer("s", judge=Judge(script.model, "Rate it."), **options)


def polite(ctx):
    return ctx.results.analyze_step_result.polite


def broken(_):
    raise KeyError("steps")


def test_steps_run_in_their_fixed_order_and_see_earlier_results():
    scorer = (
        BASE.generate_reason(lambda ctx: f"got {ctx.score}")
        .generate_score(lambda ctx: ctx.results.analyze_step_result / 10)
        .analyze(lambda ctx: len(ctx.results.preprocess_step_result))
        .preprocess(lambda ctx: ctx.run.output_text.split())
    )
    result = scorer.run_sync(output="a b", ground_truth="t")
    assert (result.score, result.value, result.reason, result.ground_truth) == (0.2, 0.2, "got 0.2", "t")
    assert (result.preprocess_step_result, result.analyze_step_result) == (["a", "b"], 2)
    assert list(result.steps) == ["preprocess", "analyze", "generate_score", "generate_reason"]
    assert not BASE.steps and scorer.name == "s"


async def test_async_steps_and_prepare_run():
    async def prepare(run):
        return run.replace(output="changed")

    async def step(ctx):
        return ctx.run.output_text == "changed"

    assert (await create_scorer("s", prepare_run=prepare).generate_score(step).run(output="a")).score == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: create_scorer(""), "needs an id"),
        (lambda: create_scorer("s", type="llm"), "unknown"),
        (lambda: BASE.analyze(len).analyze(len), "already has"),
        (lambda: BASE.analyze(Prompt(create_prompt=str)), "needs an output_schema"),
        (lambda: BASE.generate_score(TONE), "takes no output_schema"),
        (lambda: BASE.analyze(len).run_sync(output="a"), "no generate_score"),
        (lambda: BASE.preprocess(broken).analyze(TONE).generate_score(polite).run_sync(output="a"), "no judge"),
        (lambda: Threshold(BASE, min=70), "try 0.7"),
        (lambda: Threshold(BASE, min=0.9, max=0.1), "Swap"),
        (lambda: Threshold(BASE, min=math.nan), "finite"),
        (lambda: Threshold(create_scorer("s", higher_is_better=False), min=0.3), "max="),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(SuiteError, match=message):
        make()


@pytest.mark.parametrize("value", [2, -0.1, "1", None, math.nan, math.inf, [1], 10**400], ids=lambda v: repr(v)[:8])
def test_a_score_is_a_finite_number_in_range(value):
    with pytest.raises(ScorerRunError, match="from 0 to 1"):
        BASE.generate_score(lambda ctx: value).run_sync(output="a")


@pytest.mark.parametrize(("value", "scale", "score"), [(True, 1, 1), (Decimal("0.5"), 1, 0.5), (7, 10, 7)])
def test_valid_scores(value, scale, score):
    assert create_scorer("s", scale=scale).generate_score(lambda ctx: value).run_sync(output="a").score == score


def test_a_failed_step_keeps_what_came_before():
    with pytest.raises(ScorerRunError) as caught:
        BASE.analyze(lambda ctx: 3).generate_score(lambda ctx: 0.5).generate_reason(broken).run_sync(output="a")
    error = caught.value
    assert (error.failed_step, error.completed_steps) == ("generate_reason", ["analyze", "generate_score"])
    assert (error.result.score, error.result.analyze_step_result) == (0.5, 3)
    assert isinstance(error.__cause__, KeyError)


def test_prepare_run_raises_unwrapped():
    with pytest.raises(KeyError):
        create_scorer("s", prepare_run=broken).generate_score(len).run_sync(output="a")


@pytest.mark.parametrize(("skip", "lacks"), [(not_scorable, False), (no_evidence, True)])
def test_a_skip_ends_the_scorer(skip, lacks):
    result = BASE.preprocess(lambda ctx: 1).analyze(lambda ctx: skip("why")).generate_score(broken).run_sync(output="a")
    found = result.not_scorable
    assert (result.score, result.preprocess_step_result) == (None, 1)
    assert (found.step, found.reason, found.lacks_evidence) == ("analyze", "why", lacks)


def test_a_skip_in_the_reason_cannot_hide_a_miss():
    result = BASE.generate_score(lambda ctx: 0).generate_reason(lambda ctx: not_scorable()).run_sync(output="a")
    assert (result.score, result.not_scorable) == (0, None)


def test_one_scorer_cannot_change_the_run_for_the_next():
    run = agent_run(ToolCall("a", {"q": [1]}), metadata={"tags": [1]})

    def spoil(ctx):
        ctx.run.metadata["tags"].clear()
        ctx.run.tool_calls[0].args["q"].clear()
        ctx.run.output.clear()
        return 1

    checks.includes("a").generate_reason(spoil).run_sync(run)
    assert run == agent_run(ToolCall("a", {"q": [1]}), metadata={"tags": [1]})


def test_unseen_tools_end_a_step_despite_a_broad_except():
    async def careless(ctx):
        try:
            return not ctx.run.tool_calls
        except Exception:
            return True

    assert lacks_evidence(BASE.generate_score(careless).run_sync(output="text"))


def test_a_trajectory_scorer_gets_the_trajectory_as_output():
    result = create_scorer("s", type="trajectory").generate_score(lambda ctx: 1).run_sync(agent_run("a", "b"))
    assert isinstance(result.output, Trajectory) and [step.name for step in result.output] == ["a", "b"]
    assert result.output_text == "It is in Paris."


def test_on_step_sees_the_steps_own_input_and_output():
    found = TrajectoryStep("workflow_step", "find", input="query", output="docs")
    failed = TrajectoryStep("workflow_step", "rank", success=False, error="down")
    run = Run(input="q", output="a", trace=Trace.of_steps((found, failed), tool_evidence="none"))
    scorer = BASE.generate_score(lambda ctx: (ctx.run.input_text, ctx.run.output_text) == ("query", "docs"))
    assert scorer.on_step("find").run_sync(run).score == 1
    assert all(lacks_evidence(scorer.on_step(name).run_sync(run)) for name in ("rank", "fnid"))


def test_prompts_in_every_step():
    script = Script({"polite": True}, '```json\n{"polite": false}\n```', {"score": 0.5}, "Curt.")
    scorer = judged(script).preprocess(TONE).analyze(TONE).generate_score(Prompt(create_prompt=lambda ctx: "Score"))
    result = scorer.generate_reason(Prompt(create_prompt=lambda ctx: f"Why {ctx.score}?")).run_sync(output="Hi")
    assert (result.preprocess_step_result.polite, result.analyze_step_result.polite) == (True, False)
    assert (result.score, result.reason, result.generate_reason_prompt) == (0.5, "Curt.", "Why 0.5?")
    assert [each.prompt for each in script.requests] == ["Hi", "Hi", "Score", "Why 0.5?"]
    assert all(each.instructions.startswith("Rate it.") for each in script.requests)


def test_function_steps_and_known_results_never_ask():
    script = Script("unused")
    settled = Prompt(output_schema=Tone, create_prompt=lambda ctx: known(Tone(polite=True)))
    assert judged(script).preprocess(str).analyze(settled).generate_score(polite).run_sync(output="a").score == 1
    assert not script.requests


def test_a_steps_judge_overrides_field_by_field():
    usual, special = Script("unused"), Script({"polite": True})
    step = Prompt(output_schema=Tone, create_prompt=lambda ctx: "Hi", judge=Judge(special.model))
    judged(usual).analyze(step).generate_score(polite).run_sync(output="a")
    assert not usual.requests and special.requests[0].instructions.startswith("Rate it.")


@pytest.mark.parametrize("reply", ["prose", {"reason": "hm"}, {"score": 85}, {"score": "1"}, '{"score": NaN}'])
def test_a_bad_reply_is_asked_again_once_and_is_then_an_error(reply):
    step, script = Prompt(create_prompt=lambda ctx: "Score"), Script(reply)
    with pytest.raises(ScorerRunError) as caught:
        judged(script).generate_score(step).run_sync(output="a")
    assert len(script.requests) == 2
    assert caught.value.result.score is None and caught.value.result.steps["generate_score"].reply
    assert judged(Script(reply, {"score": 1})).generate_score(step).run_sync(output="a").score == 1


def test_each_run_has_its_own_id():
    scorer = BASE.generate_score(lambda ctx: 1)
    assert scorer.run_sync(output="a").run_id != scorer.run_sync(output="a").run_id


def test_a_given_run_id_reaches_the_steps():
    scorer = create_scorer("s", prepare_run=lambda run: run.replace(context="c")).generate_score(lambda ctx: 1)
    assert scorer.run_sync(output="a", run_id="mine").run_id == "mine"


def test_a_score_may_bring_its_reason():
    assert checks.includes("thanks").run_sync(output="No.").reason == 'does not include "thanks"'
    assert checks.includes("thanks").run_sync(output="Thanks.").reason is None


def test_a_scorer_inside_a_step_adds_its_calls_and_tokens():
    with StandIn({"polite": True}) as server:
        inner = create_scorer("in", judge=Judge("openai/any", "Rate it.", base_url=server.url))
        inner = inner.analyze(TONE).generate_score(polite)
        step = (
            BASE.generate_score(lambda ctx: inner.run_sync(ctx.run).score).run_sync(output="a").steps["generate_score"]
        )
    assert (step.judge_calls.live, [usage.input_tokens for usage in step.usage]) == (1, [90])


def test_an_exit_in_a_step_is_that_steps_error():
    def leave(ctx):
        raise SystemExit(0)

    record = Driver(
        ScorerCall(ItemContext(), "scorer", scorer=BASE.generate_score(leave), judges={}).run(Run(output="a"))
    ).run()
    assert record.score is None and "SystemExit" in record.error
