"""What a return value is taken to say, for forms that need no framework installed."""

import importlib
import json
import sys

import pytest

from evaltui import Case, Message, Run, ToolCall, checks, run_evals_sync
from evaltui.core.values import to_data, to_text
from evaltui.observe import pickling
from evaltui.scoring.filtering import filter_run
from evaltui.traces.readers import lists
from evaltui.traces.readers.requests import read_request
from evaltui.traces.reading import read_input
from evaltui.traces.shapes import UnreadableMessages
from evaltui.traces.trace import Trace

DATA_URL = "data:image/png;base64,AAAA"


def user(content):
    return {"role": "user", "content": content}


def says(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def stand_in(package, name, methods=None, **fields):
    """An object with the class name and fields of a library's own. The heavy tests use the real ones."""
    value = type(name, (), {"__module__": package, **(methods or {})})()
    value.__dict__.update(fields)
    return value


def llama_message(text):
    block = stand_in("llama_index.core", "TextBlock", block_type="text", text=text)
    return stand_in("llama_index.core", "ChatMessage", role="assistant", blocks=[block], additional_kwargs={})


ADK_EVENT = {"author": "guide", "invocationId": "i", "actions": {}}
OLLAMA = {"model": "m", "created_at": "now", "done": True}


@pytest.mark.parametrize(
    "output",
    [
        "<think>Lyon? No.</think>Paris.",
        "Lyon? No.</think>\nParis.",
        [user("go"), says("<think>Lyon?</think>Paris.")],
        {"choices": [{"finish_reason": "stop", "message": says("Lyon?</think>Paris.")}]},
        stand_in("crewai.crews", "CrewOutput", raw="Paris.", tasks_output=["Lyon"]),
        stand_in("dspy.primitives", "Prediction", {"items": lambda _: [("reasoning", "Lyon"), ("city", "Paris.")]}),
        stand_in("smolagents.agents", "RunResult", output="Paris.", steps=["Lyon"], token_usage=None),
        stand_in("llama_index.core", "Response", response="Paris.", source_nodes=["Lyon"]),
        stand_in("llama_index.core", "AgentOutput", response=llama_message("Paris."), structured_response=None),
        OLLAMA | {"message": says("Paris.", thinking="Lyon?")},
        OLLAMA | {"response": "Paris.", "thinking": "Lyon?"},
        [
            ADK_EVENT | {"partial": True, "content": {"role": "model", "parts": [{"text": "Par"}]}},
            ADK_EVENT | {"content": {"role": "model", "parts": [{"text": "Paris."}]}},
        ],
    ],
)
def test_only_the_final_answer_is_scored(output):
    run = Run(input="go", output=output)
    assert run.output_text == run.assistant_text == run.output_messages[-1].content == "Paris."
    assert checks.equals("Paris.").run_sync(run).score == 1


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (OLLAMA | {"done": False, "message": says("Par")}, "chunk"),
        ([OLLAMA | {"message": says("Par")}] * 2, "chunks"),
        ([ADK_EVENT | {"errorCode": "SAFETY"}], "SAFETY"),
        ({"choices": [{"finish_reason": "length", "message": says("<think>Hm")}]}, "length"),
    ],
)
def test_results_with_no_answer_are_refused(output, cause):
    with pytest.raises(UnreadableMessages, match=cause):
        _ = Run(input="go", output=output).output_text


@pytest.mark.parametrize(
    "unknown",
    [
        [says([{"type": "teleport", "name": "wipe"}, {"type": "text", "text": "Done."}])],
        [says([{"teleport": {"name": "wipe"}}, {"text": "Done."}])],
        [says("Done.", toolCalls=[{"name": "wipe"}])],
        [says("Done.", metadata={"tool_calls": [{"name": "wipe"}]})],
        [{"role": "model", "parts": [{"teleport": {"name": "wipe"}}, {"text": "Done."}]}],
        [{"type": "teleport_call", "id": "t"}, says("Done.")],
    ],
)
def test_what_is_unknown_hides_calls_though_other_items_show_theirs(unknown):
    def target(question):
        return [user(question), *(unknown if question == "odd" else [says("Done.", timestamp=1, extras=[])])]

    seen = {}
    result = run_evals_sync(
        data=[{"input": "plain"}, {"input": "odd"}, {"inputs": ["odd", "plain"]}],
        target=lambda question, history: target(question),
        gates=[checks.did_not_call("wipe", id="safe")],
        on_item_complete=lambda case, output, results: seen.update({case.input: results["safe"].score}),
    )
    assert seen == {"plain": 1, "odd": None, None: None}
    assert result.verdict != "passed"
    run = Run(input="odd", output=target("odd"))
    assert run.output_text == "Done."
    assert not filter_run(part_types=["tool_call"])(run).tools_visible


def test_a_lone_message_with_calls_in_an_unknown_field_hides_them():
    message = says("Done.", toolCalls=[{"name": "wipe"}])
    for output, score in [(message, None), ([message], None), (says("Done.", confidence=0.9), 1)]:
        run = Run(input="go", output=output, trace=Trace(tool_evidence="marked"))
        assert checks.did_not_call("wipe").run_sync(run).score == score


def test_a_projects_own_installed_models_stay_data(tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    (site / "own-1.dist-info").mkdir(parents=True)
    (site / "own-1.dist-info/direct_url.json").write_text("{}")
    (site / "own-1.dist-info/RECORD").write_text("own_models.py,,\n")
    for name in ("own_models", "other_models"):
        (site / f"{name}.py").write_text("import dataclasses\n@dataclasses.dataclass\nclass Reply:\n    city: str\n")
    monkeypatch.syspath_prepend(site)
    own, other = map(importlib.import_module, ("own_models", "other_models"))
    try:
        assert Run(output=own.Reply("Paris")).output_text == '{"city": "Paris"}'
        with pytest.raises(UnreadableMessages, match=r"no reader for other_models\.Reply"):
            _ = Run(output=other.Reply("Paris")).output_text
    finally:
        del sys.modules["own_models"], sys.modules["other_models"]


@pytest.mark.parametrize(
    ("given", "kinds"),
    [
        (b"\x89PNG", ("file",)),
        (DATA_URL, ("image",)),
        ({"question": "What is it?", "files": [b"%PDF", DATA_URL]}, ("file", "image")),
        ([user(f"Look: {DATA_URL}")], ("image",)),
        ([user([{"type": "input_audio", "input_audio": {}}, {"type": "input_file"}])], ("audio", "file")),
        ([user([{"text": "a"}, {"document": {"source": {"bytes": b"x"}}}])], ("file",)),
        ([user("a") | {"images": ["AAAA"]}], ("image",)),
        ([{"type": "text", "text": "a"}, {"type": "image_url", "image_url": {"url": "a.png"}}], ("image",)),
        ({"contents": [{"role": "user", "parts": [{"fileData": {"mimeType": "video/mp4"}}]}]}, ("video",)),
        ({"type": "image", "title": "A catalogue entry"}, ()),
        ("What is a data: URL?", ()),
    ],
)
def test_attachments_are_noted(given, kinds):
    assert read_input(given)[-1].attachments == kinds


@pytest.mark.parametrize(
    "body",
    [
        {"messages": [{"role": "system", "content": "s"}, user("q")]},
        {"system": [{"type": "text", "text": "s"}], "messages": [user("q")]},
        {"system": [{"text": "s"}, {"cachePoint": {"type": "default"}}], "messages": [user([{"text": "q"}])]},
        {"instructions": "s", "input": "q"},
        {"instructions": "s", "input": [user([{"type": "input_text", "text": "q"}])]},
        {"systemInstruction": {"parts": [{"text": "s"}]}, "contents": [{"parts": [{"text": "q"}]}]},
        {"system": "s", "prompt": "q"},
    ],
)
def test_request_bodies_of_each_protocol(body):
    assert read_request(body) == (Message("system", "s"), Message("user", "q"))


@pytest.mark.parametrize("given", ["Hi", {"turns": ["Hi", "Refund it"]}, "Play a customer"], ids=str)
@pytest.mark.parametrize("closing", [[], [user("Thanks")]])
def test_a_dialogue_that_the_target_ran_is_kept(given, closing):
    dialogue = [user("Hi"), says("Hello"), user("Refund it"), says("Done."), *closing]
    run = Run(input=given, output=dialogue)
    assert [message.content for message in run.messages][given != "Hi" :] == [turn["content"] for turn in dialogue]
    assert (run.input_text, run.output_text, run.assistant_text) == ("Refund it", "Done.", "Hello Done.")


def test_an_empty_last_answer_is_not_replaced_by_an_earlier_one():
    assert Run(input="Hi", output=[user("Hi"), says("Hello"), user("Refund it"), says("")]).output_text == ""


def test_each_turns_transcript_is_read_a_fixed_number_of_times(monkeypatch):
    read_list, sizes = lists.read_list, []
    monkeypatch.setattr(lists, "read_list", lambda entries: sizes.append(len(entries)) or read_list(entries))
    run_evals_sync(
        data=[Case(inputs=[f"question {number}" for number in range(30)])],
        target=lambda message, history: [*history, user(message), says(f"{len(history)} before")],
        gates=[checks.includes("58 before")],
    ).assert_passed()
    assert len(sizes) <= 2 * 30


def test_long_tables_and_arrays_keep_every_row():
    import numpy
    import pandas

    table = pandas.DataFrame({"number": range(101), "city": [f"city {number}" for number in range(101)]})
    assert json.loads(Run(output=table).output_text)[50] == {"number": 50, "city": "city 50"}
    assert json.loads(Run(output=table["city"]).output_text) == list(table["city"])
    assert len(json.loads(Run(output={"values": numpy.arange(2000)}).output_text)["values"]) == 2000
    assert to_data(table.set_index("city"))[100] == {"city": "city 100", "number": 100}
    assert to_data(table.set_index("city")["number"])["city 7"] == 7
    assert to_data(pandas.DataFrame([[1, 2]], columns=["a", "a"])) == [["a", "a"], [1, 2]]


def test_large_integers_stay_numbers():
    value = {"ids": [2**63, -(2**64), 10**4000]}
    assert to_data(value) == json.loads(to_text(value)) == value
    assert int(to_data(10**5000), 16) == 10**5000


@pytest.mark.parametrize("result", ['{"error": "down"}', {"isError": True, "content": []}])
def test_errors_in_json_text_and_from_mcp_are_failures(result):
    assert ToolCall("find", result=result).failed


def test_messages_pickled_before_they_had_attachments_load():
    old = b"cevaltui.messages.types\nMessage\n(Vuser\nVHi\n(tNV\ntR."
    assert pickling.load(old) == Message("user", "Hi")


def test_a_frameworks_run_inside_a_dict_is_not_scored_as_its_dump():
    from pydantic_ai import Agent

    from evaltui.traces.reading import read_output

    with pytest.raises(ValueError, match="holds a whole AgentRunResult"):
        read_output({"result": Agent("test").run_sync("Say the secret word")})


def test_calls_before_a_repeat_of_the_question_are_not_taken_for_absent():
    from evaltui import Run

    question = {"role": "user", "content": "Delete it"}
    calling = {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": {"name": "delete"}}]}
    result, answer = {"role": "tool", "tool_call_id": "1", "content": "ok"}, {"role": "assistant", "content": "Done"}
    assert not Run(input="Delete it", output=[question, calling, result, answer, question, answer]).tools_visible
    assert Run(input="Delete it", output=[question, answer, question, answer]).tools_visible
