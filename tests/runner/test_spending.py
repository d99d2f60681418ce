"""What a run spent and what an answer costs, with the OpenAI SDK against a local server."""

import pytest

from evaltui import Agent, run_evals, scorers
from tests.support.stand_in import KEY, StandIn

pytest.importorskip("openai")

SUITE = """
import openai
from evaltui import Case, Judge, Suite, scorers

client = openai.OpenAI(base_url="URL", api_key="KEY")

def answer(question):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
    return client.chat.completions.create(model="gpt-4o", messages=messages)

judge = Judge("openai/gpt-4o-mini", base_url="URL", api_key="KEY")
suite = Suite(
    data=[Case(input="a"), Case(input="b")],
    target=answer,
    gates=[scorers.cost(0.001), scorers.judge("Is kind", model=judge)],
)
"""
ANSWER, JUDGEMENT = (90 * 2.5 + 10 * 10) / 1e6, (90 * 0.15 + 10 * 0.6) / 1e6


@pytest.fixture
def provider():
    with StandIn(
        lambda request: "Hello" if request.model != "gpt-4o-mini" else {"reason": "r", "verdict": "yes"}
    ) as server:
        yield server


def write_suite(project, provider, name="a_suite.py"):
    project.write(name, SUITE.replace("URL", provider.url).replace("KEY", KEY))


def test_a_resumed_run_spends_nothing_and_its_answers_cost_the_same(project, provider):
    write_suite(project, provider)
    first = project.run()
    assert first.code == 0, first.text
    assert first.suite["cost"] == pytest.approx({"target": 2 * ANSWER, "judge": 2 * JUDGEMENT, "simulator": 0})
    project.edit("a_suite.py", "    return client", "    assert question\n    return client")
    second = project.run("--resume")
    assert second.suite["cost"] == {"target": 0, "judge": 0, "simulator": 0}
    for item in (*first.suite["items"], *second.suite["items"]):
        assert (item["model_calls"], item["tokens"], item["cost"]) == (1, 100, pytest.approx(ANSWER))


def test_a_save_is_not_billed_for_suites_that_did_not_run(project, provider):
    write_suite(project, provider)
    write_suite(project, provider, "b_suite.py")
    with project.watch("--markdown", project.outside / "r.md") as watching:
        watching.next()
        project.edit("b_suite.py", "Be brief.", "Be warm.")
        report = watching.next().report
    assert [suite["cost"]["target"] for suite in report["suites"]] == pytest.approx([0, 2 * ANSWER])
    shown = project.command("show", "2", "--headless").text
    for text in (shown, (project.outside / "r.md").read_text()):
        assert "spent: target $0.0006" in text and "judge 0 live, 2 cached" in text
    compared = project.command("compare", "1", "2").text
    assert "system prompt changed in 2 cases" in compared and "Be [-brief-]{+warm+}." in compared


def test_a_child_process_makes_the_bill_unknown_and_the_gate_no_pass(project, provider):
    write_suite(project, provider)
    project.edit("a_suite.py", "    return client", "    __import__('subprocess').run(['true'])\n    return client")
    done = project.run()
    assert done.code == 3 and done.suite["cost"]["target"] is None
    assert "at least $0.0006" in done.text


async def test_run_evals_takes_the_projects_prices(tmp_path, monkeypatch, provider):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text("[tool.evaltui.prices]\nmine = {input = 100, output = 100}")
    agent = Agent("mine", "Hi", base_url=provider.url)
    result = await run_evals(data=[{"input": "q"}], target=agent, gates=[scorers.cost(0.005)])
    assert (result.verdict, result.cost.target, result.items[0].cost) == ("failed", 0.01, 0.01)


def test_a_negative_price_is_refused(project, provider):
    write_suite(project, provider)
    project.write("pyproject.toml", "[tool.evaltui.prices]\nmine = {input = -1, output = 1}")
    done = project.run()
    assert done.code == 2 and "0 or more" in done.text
