import json
import runpy
import shutil
from pathlib import Path

import pytest

from evaltui import Message, ToolCall
from evaltui.llm.request import ModelRequest, ToolSpec
from tests.support.project import Project
from tests.support.stand_in import Reply, StandIn

SAMPLES = Path(__file__).parents[2] / "sample_suites"
NAMES = ["conversation", "library", "retrieval", "shop", "support", "weather"]
BAD_NEWS = "- When the news is bad, say sorry and offer a next step.\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.delenv("SAMPLE_MODEL", raising=False)
    project = Project(tmp_path)
    ignored = shutil.ignore_patterns(".*", "__pycache__")
    shutil.copytree(SAMPLES, project.root / "sample_suites", ignore=ignored)
    return project


@pytest.fixture
def library(project):
    project.root /= "sample_suites/library"
    return project


def under(suite, scorer):
    """The ids of the items that scored under full marks."""
    results = {item["id"]: item["results"].get(scorer, {}).get("score") for item in suite["items"]}
    return {id for id, score in results.items() if score is not None and score < 1}


def test_every_sample_passes_with_no_key(project):
    run = project.run("sample_suites")

    assert run.code == 0, run.text
    suites = {suite["name"]: suite for suite in run.report["suites"]}
    assert {name: suite["verdict"] for name, suite in suites.items()} == dict.fromkeys(
        [*NAMES, "prompts[brief]", "prompts[guiding]", "replies"], "passed"
    )
    assert run.report["leaderboards"][0]["best"] == "guiding"
    assert len(suites["library"]["items"]) == 14
    assert suites["library"]["judge_calls"]["exact_title"] == {"live": 0, "cached": 0}
    assert suites["library"]["judge_calls"]["tone"] == {"live": 14, "cached": 0}
    steps = suites["support"]["items"][0]["results"]["resolution"]["steps"]
    assert [step["kind"] for step in steps] == ["prompt", "prompt", "function", "prompt"]


def test_removing_a_tool_fails_the_library(library):
    library.edit("librarian.py", "find_author, find_member]", "find_author]")

    run = library.run()

    assert (run.code, run.report["verdict"]) == (1, "failed")
    assert under(run.suite, "right_tool") == {"one-loan", "no-loans", "no-such-member"}


def test_loosening_the_instructions_lowers_the_tone_of_bad_news_only(library):
    library.edit("librarian.md", BAD_NEWS, "")

    run = library.run()

    assert (run.code, run.report["verdict"]) == (0, "scored")
    assert run.suite["scores"]["tone"] == pytest.approx(0.68, abs=0.005)
    missing = {"no-such-book", "missing-sequel", "no-such-author", "no-such-member"}
    assert under(run.suite, "tone") == {"all-on-loan", "sequel", *missing}


def test_the_other_samples_notice_looser_instructions(project):
    project.edit("sample_suites/conversation/host.py", ", and remember what the guest has said", "")
    project.edit("sample_suites/retrieval/handbook_bot.py", ", from the passages alone", "")
    project.edit("sample_suites/support/helpdesk.py", "answer every request, ", "")
    project.edit("sample_suites/weather/forecaster.py", "the one whose region or country the user names", "any")

    run = project.run(*(f"sample_suites/{name}" for name in NAMES if name not in ("library", "shop")))

    conversation, retrieval, support, weather = run.report["suites"]
    assert [suite["verdict"] for suite in run.report["suites"]] == ["failed", "scored", "scored", "failed"]
    assert under(conversation, "no_repeats") == {"step-by-step"}
    assert (retrieval["scores"]["faithfulness@write"], retrieval["scores"]["precision@retrieve"]) == (0.5, 1)
    assert under(support, "resolution") == {"refund-too-early", "two-requests"}
    assert under(weather, "field_match") == {"new-hampshire", "maryland"}


def test_editing_a_threshold_or_scorer_reuses_the_agents_answers(project):
    edits = [
        ("library", "library_suite.py", "min=0.8", "min=0.9"),
        ("library", "library_suite.py", "from 1 (cold)", "from 1 (rude)"),
        ("support", "support_scorers.py", "Missing:", "Lacks:"),
        ("retrieval", "retrieval_suite.py", "min=0.9", "min=0.7"),
        ("conversation", "conversation_suite.py", "min=0.9", "min=0.7"),
        ("weather", "weather_suite.py", "max_tool_calls(2)", "max_tool_calls(3)"),
    ]
    with project.watch("sample_suites") as watching:
        assert watching.next().code == 0
        for name, file, old, new in edits:
            project.edit(f"sample_suites/{name}/{file}", old, new)
            run = watching.next()
            suite = next(suite for suite in run.report["suites"] if suite["name"] == name)
            assert suite["verdict"] == "passed" and f"{file} changed" in run.text, run.text
            assert all(item["reused"] for item in suite["items"]), run.text


def test_one_variable_moves_every_agent_and_judge_to_a_provider(project):
    scripts = {name: runpy.run_path(str(SAMPLES / name / "models.py")) for name in (*NAMES, "prompts")}
    by_phrase = {
        "You play a person": scripts["shop"]["customer"],
        "handle refunds": scripts["shop"]["agent"],
        "<answer_a-": scripts["prompts"]["judge"],
        "Gift cards cannot be returned.\n": scripts["prompts"]["desk"],
        "Is polite\n</criterion": runpy.run_path(str(SAMPLES / "replies/models.py"))["judge"],
        "Riverside Library": scripts["library"]["librarian"],
        "library's front desk": scripts["library"]["judge"],
        "report the weather": scripts["weather"]["forecaster"],
        "support tickets": scripts["support"]["helpdesk"],
        "support replies": scripts["support"]["judge"],
        "passages alone": scripts["retrieval"]["writer"],
        "take bookings": scripts["conversation"]["host"],
        "<assistant_messages-": scripts["conversation"]["judge"],
        "impartial grader": scripts["retrieval"]["judge"],
    }
    asked = set()

    def answer(received):
        phrase = next(known for known in by_phrase if known in received.instructions + received.prompt)
        asked.add(phrase)
        reply = by_phrase[phrase](as_request(received))
        return Reply(tool_calls=[(reply.name, reply.args)]) if isinstance(reply, ToolCall) else reply

    with StandIn(answer) as server:
        project.environment |= server.environment
        project.write(".env", "SAMPLE_MODEL=openai/gpt-5-mini\n")
        run = project.run("sample_suites")

    assert (run.code, run.report["verdict"]) == (0, "passed"), run.text
    assert asked == set(by_phrase)
    assert {request.model for request in server.requests} == {"gpt-5-mini"}
    assert "scripted" not in run.text


def as_request(received):
    """What came over the wire, in the form that a scripted model reads."""
    results = {
        message["tool_call_id"]: message["content"] for message in received.messages if message["role"] == "tool"
    }

    def as_call(call):
        name, args, text = call["function"]["name"], json.loads(call["function"]["arguments"]), results[call["id"]]
        if text.startswith("Error"):
            return ToolCall(name, args, error=text)
        return ToolCall(name, args, json.loads(text) if text[0] in "[{" else text)

    messages = [
        Message(message["role"], message.get("content") or "", tuple(map(as_call, message.get("tool_calls", ()))))
        for message in received.messages
        if message["role"] in ("user", "assistant")
    ]
    tools = [ToolSpec(tool["function"]["name"], "", {}) for tool in received.body.get("tools", ())]
    return ModelRequest(received.instructions, tuple(messages), tuple(tools), received.schema)


def test_dropping_the_refund_rule_fails_pass_k(project):
    project.edit("sample_suites/shop/shop.py", "Refuse a refund for an order that is more than 30 days old.\n", "")

    run = project.run("sample_suites/shop")

    assert (run.report["verdict"], under(run.suite, "right_refunds")) == ("scored", {"too-late"})
    trace = project.command("show", "-k", "bank-is-down", "--full").stdout
    assert "tool refund failed  mock 1" in trace and "the user was done" in trace


def test_the_sdk_sample_passes_on_its_recording_with_no_key(project):
    pytest.importorskip("openai")
    project.root /= "sample_suites/openai_sdk"
    project.environment["OPENAI_BASE_URL"] = "http://127.0.0.1:9/v1"
    run = project.run("parcels_eval.py", "--replay", "recording.jsonl")
    assert (run.code, run.suite["target_calls"]) == (0, {"live": 0, "replayed": 6}), run.text
