"""A real server takes each judge scorer's schemas. The model may be tiny, so its opinions are not tested."""

import re

import pytest

from evaltui import Judge, ScorerRunError
from evaltui.context.call import CallContext, ItemContext, current
from evaltui.core.errors import ModelError
from tests.support.llama import llama_url  # noqa: F401
from tests.support.scoring import EVERY_JUDGE, Script, staged

pytestmark = pytest.mark.llama

WEAK_MODEL = r"cut off at the token limit|entries, one for each|at least 1 entry|exact names|than or equal to"


def opens_as(schema, reply):
    """Only a server that enforces the schema makes so small a model start with the right key."""
    return re.match(rf'\s*{{\s*"{next(iter(schema.model_fields))}"', reply or "")


@pytest.mark.parametrize("name", EVERY_JUDGE)
def test_the_server_enforces_every_schema(name, llama_url):  # noqa: F811
    replies, make, run = staged(name, EVERY_JUDGE[name])
    scorer = make(Judge("openai/local", base_url=llama_url, max_tokens=32, temperature=0, retries=0))
    try:
        result = scorer.run_sync(run)
        assert 0 <= result.score <= 1
    except ScorerRunError as error:
        assert re.search(WEAK_MODEL, str(error))
        result = error.result
    asked = {step: record for step, record in result.steps.items() if record.judge_calls.live}
    assert asked
    for step, record in asked.items():
        assert opens_as(scorer.steps[step].output_schema, record.reply), record.attempts
        assert not any("400" in (attempt.error or "") for attempt in record.attempts)

    if "analyze" not in asked:  # the first reply gave it nothing to judge, so send the request that a good one leads to
        script = Script(*replies)
        make(script.model).run_sync(run)
        request, context = script.requests[-1], CallContext(ItemContext(), "scorer", name)
        context.begin("analyze")
        token = current.set(context)
        try:
            scorer.judge.ask(request.prompt, request.schema)
        except ModelError as error:
            assert re.search(WEAK_MODEL, str(error))
        finally:
            current.reset(token)
        assert opens_as(request.schema, context.meter.reply)
        assert not any("400" in (attempt.error or "") for attempt in context.meter.attempts)
