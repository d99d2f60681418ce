import pytest

from evaltui import ScorerRunError, SuiteError, checks, not_scorable, scorer, scorers
from tests.support.scoring import Script


def test_a_function_becomes_a_scorer():
    @scorer
    def brief(run):
        """Is short."""
        return len(run.output_text) < 5

    assert (brief.id, brief.description, brief.run_sync(output="Hi").score) == ("brief", "Is short.", 1)


def test_it_may_be_async_take_options_and_give_a_reason():
    @scorer(id="length", scale=10, higher_is_better=False)
    async def count(run):
        return (len(run.output), "counted") if run.output else not_scorable("empty")

    result = count.run_sync(output="four")
    assert (count.id, count.higher_is_better, result.score, result.reason) == ("length", False, 4, "counted")
    assert count.run_sync(output="").not_scorable.reason == "empty"


@pytest.mark.parametrize("value", [None, ("1", "text is no score"), (2, "too high"), (1, 0), ("reason first", 1)])
def test_what_is_no_score_is_an_error(value):
    with pytest.raises(ScorerRunError, match="A score is a bool or a number"):
        scorer(lambda run: value, id="bad").run_sync(output="")


@pytest.mark.parametrize(
    "mistake", [lambda: scorer("tone"), lambda: scorer(lambda run: 1), lambda: checks.includes("a").when(True)]
)
def test_mistakes_are_refused(mistake):
    with pytest.raises(SuiteError):
        mistake()


def test_when_skips_before_any_call_or_missing_step():
    script = Script({"reason": "why", "verdict": "yes"})
    polite = scorers.judge("Is polite", script.model).when(lambda run: run.metadata.get("human"))
    for narrowed in (polite, polite.on_step("absent")):
        assert not narrowed.run_sync(output="Hi").not_scorable.lacks_evidence
    assert not script.requests
    assert polite.run_sync(output="Hi", metadata={"human": True}).score == 1


def test_conditions_add_up_and_may_be_async():
    async def long(run):
        return len(run.output) > 1

    check = checks.includes("a").when(long).when(lambda run: run.output.islower(), id="mine")
    assert check.id == "mine"
    assert [check.run_sync(output=text).score for text in ("a", "AB", "ab")] == [None, None, 1]


def test_a_result_has_no_catch_all_attribute():
    assert not hasattr(type(checks.includes("a").run_sync(output="a")), "__getattr__")
