"""What judge scorers do when the target retrieved nothing, or the run holds something that a judge is not shown."""

import inspect

import pytest

from evaltui import Judge, Message, Prompt, ToolCall, create_scorer, scorers
from evaltui.testing import create_agent_test_run
from tests.support.scoring import QUESTION, Script, agent_run, lacks_evidence

TRUTH = {"ground_truth": "In Paris."}


@pytest.mark.parametrize("name", ["context_recall", "context_precision", "context_relevance"])
@pytest.mark.parametrize(
    ("run", "options"),
    [
        (agent_run(ToolCall("search", result=[]), **TRUTH), {}),
        (agent_run(ToolCall("search", error="down"), **TRUTH), {}),
        (create_agent_test_run(input=QUESTION, output="Paris", **TRUTH), {}),
        (agent_run(context=[], **TRUTH), {}),
        (agent_run(**TRUTH), {"context": lambda run: []}),
    ],
)
def test_an_empty_retrieval_scores_zero_with_no_call(name, run, options):
    script = Script()
    result = getattr(scorers, name)(script.model, **options).run_sync(run)
    assert (result.score, result.reason, script.requests) == (0, "Nothing was retrieved.", [])


@pytest.mark.parametrize(("name", "worst"), [("faithfulness", 0), ("hallucination", 1)])
def test_with_nothing_retrieved_every_claim_is_unsupported(name, worst):
    script = Script({"statements": ["It is in Paris."]})
    result = getattr(scorers, name)(script.model).run_sync(create_agent_test_run(input=QUESTION, output="In Paris."))
    assert (result.score, len(script.requests)) == (worst, 1)


def own_scorer(model, **options):
    judge = Judge(model, "Grade.")
    return create_scorer("own", judge=judge, **options).generate_score(Prompt(create_prompt=lambda c: c.run.input_text))


@pytest.mark.parametrize("make", [lambda model: scorers.judge("Is right", model), scorers.answer_relevancy, own_scorer])
@pytest.mark.parametrize(
    "fields",
    [
        {"input": [Message("user", "What is this?", attachments=("image",))], "output": "A cat."},
        {"input": "Draw a cat.", "output": [Message("assistant", "", attachments=("image",))]},
    ],
)
def test_a_judge_that_would_not_see_an_image_has_no_evidence(make, fields):
    result = make(Script().model).run_sync(**fields)
    assert lacks_evidence(result)
    assert "image" in result.not_scorable.reason


def test_a_scorer_can_choose_to_judge_the_text_alone():
    scorer = own_scorer(Script({"score": 1}).model, prepare_run=lambda run: run.replace(input=run.input_text))
    assert scorer.run_sync(input=[Message("user", "What?", attachments=("image",))], output="A cat.").score == 1


def test_model_is_the_last_positional_argument_of_every_judge_scorer():
    signatures = [inspect.signature(getattr(scorers, name)).parameters for name in scorers.__all__]
    judged = [parameters for parameters in signatures if "model" in parameters]
    assert len(judged) == 18
    for parameters in judged:
        assert [name for name, given in parameters.items() if given.kind is not given.KEYWORD_ONLY][-1] == "model"
