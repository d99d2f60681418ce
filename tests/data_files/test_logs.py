"""Chat logs as cases: their ids, latency and usage, selecting among them, and turning them into regression cases."""

import json

import pytest

from evaltui import Case, checks, create_scorer, load_cases, run_evals, run_evals_sync, tool
from evaltui.suites.identity import case_ids
from tests.support import states
from tests.support.dashboard import using

SYSTEM = {"role": "system", "content": "You are support."}
CALL = {"id": "1", "type": "function", "function": {"name": "logged_lookup", "arguments": '{"id": "A-17"}'}}
GREETING = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello!"}]
LOG = [
    SYSTEM,
    *GREETING,
    {"role": "user", "content": "Where is A-17?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": "shipped"},
    {"role": "assistant", "content": "It is lost."},
    {"role": "user", "content": "Thanks"},
]
KEPT = ("input", "output", "output_text", "messages")
SUITE = """
from evaltui import Suite, checks, load_cases
suite = Suite(data=load_cases("logs.jsonl"), gates=[checks.includes("ok")])
"""


def write_logs(project, count, bad=()):
    rows = []
    for n in range(count):
        chat = [SYSTEM, {"role": "user", "content": f"Question {n}"}]
        chat.append({"role": "assistant", "content": "no" if n in bad else "ok"})
        rows.append(json.dumps({"messages": chat, "topic": "refund" if n % 5 == 0 else "other"}))
    project.write("logs.jsonl", "\n".join(rows))
    project.write("logs_suite.py", SUITE)


def ids_of(finished):
    return {item["id"] for item in finished.suite["items"]}


def test_ids_and_input_lines_begin_with_the_user_and_older_ids_still_pair(project):
    write_logs(project, 3, bad=[1])
    first = project.run()
    assert "question-1-" in first.text and "input   Question 1" in first.text and "You are" not in first.text
    assert "input: Question 1\n" in project.command("show", "--headless", "-k", "question-1").text
    project.write("old.json", json.dumps(first.report).replace("question-1-", "you-are-support-"))
    comparison = project.run("--baseline", "old.json").report["comparison"]["suites"][0]
    assert comparison["paired_items"] == 3 and not comparison.get("new_items")


def test_a_goal_and_a_history_are_part_of_a_derived_id():
    cases = [Case("Hi"), Case("Hi", goal="Refund"), Case("Hi", goal="Cancel"), Case("Hi", history=GREETING)]
    assert case_ids(cases) == [case_ids([case])[0] for case in cases]


def test_a_sample_is_stable_and_partial(project):
    write_logs(project, 40)
    small, large = project.run("--sample", "5"), project.run("--sample", "10")
    assert len(ids_of(small)) == 5 and ids_of(small) < ids_of(large) and "--sample 5" in small.text
    assert small.report["run"]["selection"] == {"sample": 5}
    project.write("sampled.json", json.dumps(small.report))
    refused = project.run("--baseline", "sampled.json")
    assert refused.code == 2 and "only a sample" in refused.text


@pytest.mark.parametrize(("text", "count"), [("REFUND", 2), ("topic:refund", 2), ("topic", 0)])
def test_k_matches_metadata(project, text, count):
    write_logs(project, 10)
    assert sum(len(suite["items"]) for suite in project.run("-k", text).report["suites"]) == count


def test_logged_latency_and_usage_feed_scorers(tmp_path):
    rows = [
        {"messages": GREETING, "ms": "120", "usage": {"prompt_tokens": 7, "completion_tokens": 3}},
        {
            "input": "a",
            "output": "b",
            "ms": 5,
            "usage": {"input_tokens": 1, "output_tokens": 2, "cache_read_input_tokens": 4},
        },
        {"input": "c", "output": "d", "ms": "slow", "usage": "lots"},
    ]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    seen = {}
    note = create_scorer(id="note").generate_score(
        lambda ctx: seen.update({ctx.run.input_text: (ctx.run.latency_ms, ctx.run.tokens)}) or 1
    )
    run_evals_sync(data=load_cases(tmp_path / "a.json", {"latency_ms": "ms"}), scorers=[note])
    assert seen == {"Hi": (120, 10), "a": (5, 7), "c": (None, None)}


async def write_cases(logs, *keys):
    result = await run_evals(data=[{"messages": log} for log in logs], gates=[checks.includes("shipped")])
    items = [states.item(item.id, {}, **{name: getattr(item, name) for name in KEPT}) for item in result.items]
    async with using(states.run(states.suite([], items, target=None))) as user:
        await user.press(*keys, "enter")
        await user.sees("Added")


async def test_a_log_becomes_a_case_for_a_target(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    await write_cases([LOG], "w", "tab", *"has shipped", "tab", "tab", "space")
    [case] = cases = load_cases(tmp_path / "regressions.jsonl")
    assert (case.input, case.history, case.ground_truth) == ("Where is A-17?", GREETING, "has shipped")
    assert list(case.mocks) == [{"tool": "logged_lookup", "args": {"id": "A-17"}, "result": "shipped"}]

    @tool
    def logged_lookup(id: str):
        raise AssertionError("the real tool ran")

    def with_history(message, history):
        assert (message, history) == ("Where is A-17?", GREETING)
        return logged_lookup("A-17")

    def with_messages(messages):
        assert messages == [*GREETING, LOG[3]]
        return logged_lookup("A-17")

    for target in (with_history, with_messages):
        (await run_evals(data=cases, target=target, gates=[checks.equals("shipped")])).assert_passed()


async def test_all_that_the_filter_shows_become_cases(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logs = [[SYSTEM, {"role": "user", "content": text}, GREETING[1]] for text in ("refund a", "other", "refund b")]
    await write_cases(logs, "slash", *"refund", "enter", "w", "tab", "tab", "space", "tab", "tab", "space")
    cases = load_cases(tmp_path / "regressions.jsonl")
    assert [(case.input, case.ground_truth) for case in cases] == [("refund a", "Hello!"), ("refund b", "Hello!")]
