"""What judge scorers do when the target retrieved nothing, or the run holds something that a judge is not shown."""

import inspect

import pytest

from evaltui import ToolCall, scorers
from evaltui.testing import create_agent_test_run
from tests.support.scoring import QUESTION, Script, agent_run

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


def test_model_is_the_last_positional_argument_of_every_judge_scorer():
    signatures = [inspect.signature(getattr(scorers, name)).parameters for name in scorers.__all__]
    judged = [parameters for parameters in signatures if "model" in parameters]
    assert len(judged) == 17
    for parameters in judged:
        assert [name for name, given in parameters.items() if given.kind is not given.KEYWORD_ONLY][-1] == "model"
