import pytest

from evaltui import Case, Judge, Prompt, SuiteError, Threshold, checks, create_scorer, run_evals_sync
from evaltui.suites.identity import case_ids

hello = checks.includes("hello")
asks = Prompt(create_prompt=str)
lower = create_scorer("toxic", higher_is_better=False).generate_score(lambda ctx: 0)

MISTAKES = {
    "no generate_score": lambda: {"gates": [create_scorer("a").analyze(str)]},
    "is a prompt, but has no judge": lambda: {"gates": [create_scorer("a").generate_score(asks)]},
    "has no instructions": lambda: {"gates": [create_scorer("a", judge=Judge("openai/x")).generate_score(asks)]},
    "OPENAI_API_KEY": lambda: {"gates": [create_scorer("a", judge=Judge("openai/x", "Hi")).generate_score(asks)]},
    "two scorers have the id": lambda: {"gates": [hello], "scorers": [hello]},
    "out of range. Scores run from 0 to 1; try 0.7": lambda: {"scorers": [Threshold(hello, min=70)]},
    "as a gate it would pass the worst": lambda: {"gates": [lower]},
    "a minimum would pass the worst": lambda: {"scorers": [Threshold(lower, min=0.3)]},
    "Call it: no_tool_errors": lambda: {"gates": [checks.no_tool_errors]},
    "is not a scorer": lambda: {"gates": [lambda ctx: 1]},
    "gates must be a list": lambda: {"gates": hello},
    "no gates and no scorers": lambda: {"gates": []},
    "has no cases": lambda: {"data": []},
    "load_cases": lambda: {"data": "cases.csv"},
    "case 2 has no input": lambda: {"data": [{"input": "a"}, {"id": None}]},
    'Did you mean "ground_truth"': lambda: {"data": [{"input": "a", "groundtruth": "b"}]},
    'cases 1 and 2 both have the id "1"': lambda: {"data": [{"input": "a", "id": 1}, {"input": "b", "id": "1"}]},
    "both input and turns": lambda: {"data": [{"input": "a", "turns": [{"input": "b"}]}]},
    "at least one entry": lambda: {"data": [{"inputs": []}]},
    "concurrency must be": lambda: {"concurrency": 0},
    "timeout must be": lambda: {"timeout": -1},
    "target must be a function": lambda: {"target": "agent"},
    "cannot be called with an item": lambda: {"target": lambda question, user: ""},
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_reported_with_its_line_before_any_call(message, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    called = []
    with pytest.raises(SuiteError) as raised:
        run_evals_sync(**{"data": [{"input": "a"}], "target": called.append, "gates": [hello]} | MISTAKES[message]())
    assert message in str(raised.value)
    assert raised.value.where.file == __file__
    assert not called


def test_derived_ids_survive_reordering_and_corrections():
    before = case_ids([Case("What is 2 + 2?", ground_truth=5), Case({"city": "Köln"}), Case(inputs=["a", "b"])])
    after = case_ids([Case(inputs=["a", "b"]), Case({"city": "Köln"}), Case("What is 2 + 2?", ground_truth=4)])
    assert before == after[::-1]
    assert [each.rpartition("-")[0] for each in before] == ["what-is-2-2", "köln", "a"]


def test_cases_with_one_input_get_ids_of_their_own():
    twins = [Case("a", context="x"), Case("a", context="y"), Case("a", context="y")]
    assert len(set(case_ids(twins))) == 3
    assert case_ids(twins[:2]) == case_ids(twins[1::-1])[::-1]
