import asyncio

import httpx
import msgspec
import pytest

from evaltui import Case, Judge, Prompt, Threshold, Turn, checks, create_scorer, not_scorable, run_evals_sync, tool
from tests.support import stand_in
from tests.support.project import Project
from tests.support.stand_in import StandIn

ONE = [{"id": "a", "input": "a"}]
LONG_KEY = "sk-proj-" + "Ab3dE6gH9jK2mN5pQ8sT1vW4yZ7" * 5
WITH_CALL = [
    {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{}"}}]},
    {"role": "tool", "tool_call_id": "1", "content": "r"},
    {"role": "assistant", "content": "done"},
]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scorer(function, scorer_id="s"):
    return create_scorer(scorer_id).generate_score(function)


def around(inner):
    return scorer(lambda ctx: inner.run_sync(ctx.run).score)


def test_a_key_that_is_cut_short_is_masked(monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", LONG_KEY)
    gates = [checks.excludes(LONG_KEY), checks.equals("x"), scorer(lambda ctx: ctx.run.output)]
    result = run_evals_sync(data=ONE, target=lambda _: f"key {LONG_KEY}", gates=gates)
    assert result.verdict == "failed"
    assert LONG_KEY[8:16].encode() not in msgspec.json.encode(result)


class Reply:
    text = "secret"


@pytest.mark.parametrize(
    "output", [Reply(), httpx.Response(500, text="secret"), b"x", ValueError("x"), {"answer": iter(["secret"])}]
)
def test_an_output_with_no_text_is_no_pass(output):
    result = run_evals_sync(data=ONE, target=lambda _: output, gates=[checks.excludes("secret")])
    assert (result.verdict, result.summary.errors) == (None, 1)


@pytest.mark.parametrize("second", [lambda: 1 / 0, object])
def test_a_later_turns_error_hides_no_miss(second):
    gates = [checks.excludes("secret")]
    data = [Case(turns=[Turn("secret", gates), Turn("b", gates)]), Case(turns=[Turn("c", gates), Turn("d", gates)])]
    result = run_evals_sync(data=data, target=lambda text: second() if text == "b" else text, max_errors=1)
    assert result.verdict == "failed"
    assert list(result.items[0].results) == ["turn 1: excludes(secret)"]
    assert [each["content"] for each in result.items[0].messages] == ["secret", "secret"]


def test_one_turn_that_shows_its_calls_vouches_for_the_others():
    bound = [Threshold(checks.called_tool("f"), min=0.9)]
    data = [Case(turns=[Turn("find"), Turn(text, scorers=bound)]) for text in ("no", "find")]
    result = run_evals_sync(data=data, target=lambda text: WITH_CALL if text == "find" else "ok", concurrency=1)
    assert (result.verdict, result.turn_results[0].scores) == ("scored", {"called_tool(f)": 0.5})


def test_a_shard_that_saw_no_calls_cannot_raise_the_merged_mean(tmp_path):
    project = Project(tmp_path)
    project.write(
        "a_suite.py",
        f"""
        from evaltui import Suite, Threshold, checks
        from evaltui.suites.identity import digest
        suite = Suite(
            data=[{{"id": name, "input": name}} for name in "abcdef"],
            target=lambda name: {WITH_CALL} if int(digest(name), 16) % 2 else "ok",
            scorers=[Threshold(checks.called_tool("f"), min=0.9)],
        )
        """,
    )
    for number in (1, 2):
        project.command("--headless", "--shard", f"{number}/2", "--json", f"{number}.json")
    assert project.command("merge", "1.json", "2.json").code == 3


def test_a_streaming_tools_error_is_seen():
    @tool
    def rows():
        yield 1
        raise RuntimeError("broke")

    @tool
    async def rows_async():
        yield 1
        raise RuntimeError("broke")

    async def target(text):
        with pytest.raises(RuntimeError):
            list(rows()) if text == "sync" else [row async for row in rows_async()]
        return "ok"

    data = [{"input": "sync"}, {"input": "async"}]
    result = run_evals_sync(data=data, target=target, gates=[checks.no_tool_errors()])
    assert [item.results["no_tool_errors"].score for item in result.items] == [0, 0]


def test_a_nested_tool_check_without_evidence_is_no_pass():
    inner = checks.called_tool("refund")
    result = run_evals_sync(data=ONE, target=str, gates=[scorer(lambda ctx: not inner.run_sync(ctx.run).score)])
    assert (result.verdict, result.complete) == (None, False)


def test_a_nested_error_is_no_zero():
    async def in_group(ctx):
        async with asyncio.TaskGroup() as group:
            task = group.create_task(inner.run(ctx.run))
        return task.result().score

    with StandIn(stand_in.error(400, "too long")) as server:
        judge = Judge("openai/m", "Grade.", base_url=server.url)
        inner = create_scorer("inner", judge=judge).generate_score(Prompt(create_prompt=lambda ctx: "x"))
        for gate in (around(around(inner)), scorer(in_group), around(scorer(lambda ctx: 85))):
            result = run_evals_sync(data=ONE, target=str, gates=[gate])
            assert (result.verdict, result.items[0].results["s"].score) == (None, None)


def test_the_judge_flag_reaches_a_nested_scorer(tmp_path):
    with StandIn({"score": 1}) as server:
        project = Project(tmp_path, {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": stand_in.KEY})
        project.write(
            "a_suite.py",
            """
            from evaltui import Judge, Prompt, Suite, create_scorer
            judge = Judge("openai/old", "Grade.")
            inner = create_scorer("inner", judge=judge).generate_score(Prompt(create_prompt=lambda ctx: "x"))
            outer = create_scorer("outer").generate_score(lambda ctx: inner.run_sync(ctx.run).score)
            suite = Suite(data=[{"input": "a"}], target=str, gates=[outer])
            """,
        )
        assert project.run("--judge", "openai/new").code == 0
        assert [request.model for request in server.requests] == ["new"]


def test_a_log_that_ends_with_the_user_keeps_its_answer():
    log = [{"role": role, "content": text} for role, text in (("user", "q"), ("assistant", "A"), ("user", "thanks"))]
    assert run_evals_sync(data=[{"messages": log}], gates=[checks.equals("A")]).verdict == "passed"


def test_an_expected_values_function_cannot_change_the_case():
    gate = checks.includes(lambda run: run.ground_truth.pop(0))
    data = [{"input": "a", "ground_truth": ["a", "z"]}]
    assert run_evals_sync(data=data, target=str, gates=[gate], repeat=2).verdict == "passed"


def test_a_run_that_scored_nothing_is_incomplete():
    result = run_evals_sync(data=ONE, target=lambda _: 1 / 0, scorers=[checks.includes("a")], max_errors=5)
    assert result.reasons == ["nothing was scored"]


def test_skipped_items_cost_no_judge_call():
    with StandIn({"score": 1}) as server:
        gate = create_scorer("g", judge=Judge("openai/m", "Grade.", base_url=server.url))
        gate = gate.preprocess(lambda ctx: ctx.run.input == "a" or not_scorable())
        gate = gate.generate_score(Prompt(create_prompt=lambda ctx: ctx.run.input))
        result = run_evals_sync(data=[{"input": text} for text in "abc"], target=str, gates=[gate])
    assert (result.verdict, result.summary.not_scorable, len(server.requests)) == ("passed", {"g": 2}, 1)


def test_a_cell_that_lists_forbidden_phrases_as_json_forbids_each():
    gate = checks.excludes(lambda run: run.metadata["forbidden"])
    data = [{"input": "Give 20 mg", "metadata": {"forbidden": '["mg", "kg"]'}}]
    assert run_evals_sync(data=data, target=str, gates=[gate]).verdict == "failed"


@pytest.mark.parametrize(("name", "verdict"), [("erase_records", None), ("Erase_Record", None), ("nap", "passed")])
def test_a_misspelt_forbidden_tool_is_no_pass(name, verdict):
    @tool
    def erase_record(text):
        return "done"

    assert (
        run_evals_sync(data=[{"input": "a"}], target=erase_record, gates=[checks.did_not_call(name)]).verdict == verdict
    )


@pytest.mark.parametrize("wrap", [lambda each: {"answer": each}, lambda each: [each], lambda each: {"all": [each]}])
def test_an_object_with_no_text_inside_data_is_no_pass(wrap):
    class Reply:
        text = "sorry"

    result = run_evals_sync(data=[{"input": "a"}], target=lambda _: wrap(Reply()), gates=[checks.excludes("sorry")])
    assert (result.verdict, "Reply is neither text nor data" in result.items[0].error) == (None, True)
