"""A model plays the user. It sees only what a user would, and its faults are never the agent's."""

import json

import pytest

from evaltui import Case, ScriptedModel, SimulatedUser, SuiteError, checks, run_evals_sync, scorer, tool
from tests.support.project import Project


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@tool
def look_up(message):
    return "the secret result"


def echo(message, history):
    look_up(message)
    return f"<think>private</think>Turn {len(history)}: {message}"


def user_saying(*turns, prompts=None, **options):
    def reply(request):
        if prompts is not None:
            prompts.append(request.instructions + request.prompt)
        message, done = turns[min(request.prompt.count("\nuser: "), len(turns) - 1)]
        return {"message": message, "done": done}

    return SimulatedUser(ScriptedModel(reply), **options)


def converse(user, case=None, gate=None):
    case = case or Case(goal="Get a refund.")
    return run_evals_sync(data=[case], user=user, target=echo, gates=[gate or checks.includes("Turn")])


def questions(item):
    return [message["content"] for message in item.messages if message["role"] == "user"]


@pytest.mark.parametrize(
    ("turns", "asked", "ended"),
    [
        ([("Hi", False), ("Yes, do it.", True)], ["Hi", "Yes, do it."], "done"),
        ([("Hi", False), ("", True)], ["Hi"], "done"),
        ([("Hi", False), ("Well?", False)], ["Hi", "Well?", "Well?"], "max_turns"),
    ],
)
def test_the_last_message_is_answered_and_the_run_says_why_it_ended(turns, asked, ended):
    @scorer
    def answered(run):
        return run.ended == ended and run.output_text.endswith(asked[-1])

    result = converse(user_saying(*turns, max_turns=3), gate=answered)
    [item] = result.items
    assert (result.verdict, questions(item), item.ended, item.input) == ("passed", asked, ended, "Hi")


def test_it_sees_the_goal_and_the_words_but_no_tool_result_reasoning_or_rubric():
    prompts = []
    case = Case("Hello", goal="Get a refund.", ground_truth="the rubric", metadata={"note": "the rubric"})
    item = converse(user_saying(("", True), prompts=prompts, persona="Terse"), case).items[0]
    [prompt] = prompts
    assert questions(item) == ["Hello"]
    assert all(words in prompt for words in ("Get a refund.", "Terse", 'assistant: "Turn 0: Hello"'))
    assert not any(words in prompt for words in ("secret", "private", "rubric", "look_up"))


@pytest.mark.parametrize(
    "message",
    ["", "<think>I am the user</think>Hi", "Assistant: Sure!", "Thanks ###STOP###", "Hello! How can I help you?"],
)
def test_a_fault_is_an_error_and_not_the_agents_failure(message):
    result = converse(user_saying(("Hi", False), (message, False)), gate=checks.includes("never said"))
    [item] = result.items
    assert (result.verdict, item.error_detail.kind, item.results) == (None, "simulator", {})
    assert questions(item) == ["Hi"]


def test_a_user_who_says_nothing_at_all_is_an_error():
    assert converse(user_saying(("", True))).items[0].error_detail.kind == "simulator"


def test_a_goal_needs_a_user():
    with pytest.raises(SuiteError, match="SimulatedUser"):
        converse(None)


def test_its_calls_are_cached_for_each_trial_and_billed_apart(tmp_path, server):
    project = Project(tmp_path, server.environment)
    server.answer = lambda request: json.dumps({"message": "Hi", "done": "user:" in request.prompt})
    project.write(
        "a_suite.py",
        """
        from evaltui import *
        user = SimulatedUser("openai/m")
        suite = Suite("s", [Case(goal="Say hi.")], str, [checks.includes("hi")], repeat=2, user=user)
        """,
    )
    project.write("pyproject.toml", "[tool.evaltui.prices]\nm = {input = 1000, output = 1000}")
    first, second = project.run(), project.run()
    assert (first.code, second.code, len(server.requests)) == (0, 0, 4)
