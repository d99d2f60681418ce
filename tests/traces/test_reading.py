import json
import random
from dataclasses import dataclass

import pytest

from evaltui.core.values import to_data
from evaltui.traces.messages import Conversation, Message, ToolCall
from evaltui.traces.reading import read_input, read_log, read_output, to_chat
from evaltui.traces.shapes import UnreadableMessages

SYSTEM = {"role": "system", "content": "Be brief."}


def user(text):
    return {"role": "user", "content": text}


def says(text):
    return {"role": "assistant", "content": text}


def asks(name, id="1"):
    return {"role": "assistant", "tool_calls": [{"id": id, "function": {"name": name, "arguments": "{}"}}]}


def gives(content, id="1"):
    return {"role": "tool", "tool_call_id": id, "content": content}


def uses(name):
    return [asks(name), gives("ok")]


def added(output, given):
    messages = read_output(output, read_input(given)).messages
    return [each for message in messages for each in [call.name for call in message.tool_calls] or [message.content]]


EARLIER = [user("yes"), *uses("old"), says("Done.")]
NOW = [*uses("new"), says("Done.")]


@pytest.mark.parametrize(
    ("given", "before"),
    [
        pytest.param("go", [], id="only new messages"),
        pytest.param("go", [user("go")], id="echo"),
        pytest.param("go", [SYSTEM, user("go")], id="system prompt added"),
        pytest.param("go", [SYSTEM, *EARLIER, user("go")], id="memory"),
        pytest.param("yes", [*EARLIER, user("yes")], id="memory with the same question"),
        pytest.param("go", [*EARLIER, user("Context: …\nQuestion: go")], id="memory and a template"),
        pytest.param({"q": "go", "n": 1}, [*EARLIER, user("go")], id="structured input"),
        pytest.param({"q": "go", "n": 1}, [*EARLIER, user('{"q":"go","n":1}')], id="structured input as JSON"),
        pytest.param([*EARLIER, user("go")], [SYSTEM, *EARLIER, user("go")], id="history"),
        pytest.param([*EARLIER, user("go")], [says("Done."), user("go")], id="history trimmed"),
        pytest.param([*EARLIER, user("yes")], [*EARLIER, user("Q: yes")], id="only the last question templated"),
        pytest.param([*EARLIER, user("go")], [*EARLIER, user("reworded")], id="question reworded"),
        pytest.param([user("go"), *uses("old")], [user("go"), *uses("old")], id="input ends in a result"),
        pytest.param([says("Hello"), user("go")], [says("Hello"), user("go")], id="greeting"),
    ],
)
def test_history_is_not_output(given, before):
    assert added([*before, *NOW], given) == ["new", "Done."]


@pytest.mark.parametrize(
    ("question", "prompt"),
    [
        ("go", [user("Continue.")]),
        ("go", [says("Draft."), user("Do it better: go")]),
        ("Question: go", [says("Draft."), user("Do it better: go")]),
        ("reworded", [says("Draft."), user("Do it better.")]),
        ("reworded", [user("go on")]),
    ],
)
def test_an_agent_that_prompts_itself_hides_no_call(question, prompt):
    output = [user(question), *uses("first"), *prompt, *NOW]
    messages = read_output(output, read_input("go")).messages
    assert [call.name for message in messages for call in message.tool_calls] == ["first", "new"]
    follows_an_answer = len(prompt) == 2  # and so cannot be told from a user's later turn
    assert (Message("user", prompt[-1]["content"]) in messages) == follows_an_answer


def test_a_question_repeated_amid_calls_hides_none():
    assert added([user("go"), *uses("first"), user("go"), *NOW], "go") == ["first", "new", "Done."]


def test_a_conversation_is_not_cut():
    messages = Conversation([Message("assistant", "a"), Message("user", "go"), Message("assistant", "b")])
    assert added(messages, "go") == ["a", "go", "b"]


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ([gives('{"error": "down"}')], True),
        ([gives("{'error': 'down', 'retry': False}")], True),
        ([gives({"error": "down"})], True),
        ([gives([{"type": "text", "text": '{"error": "down"}'}])], True),
        ([], True),
        ([gives('{"error": null}')], False),
        ([gives("Error codes are listed here")], False),
    ],
)
def test_failed_calls(result, failed):
    [call] = read_output([asks("f"), *result, says("a")]).messages[0].tool_calls
    assert (call.failed, call.finished) == (failed, bool(result))


def test_results_find_their_calls():
    both = {"role": "assistant", "tool_calls": asks("a", "1")["tool_calls"] + asks("b", "2")["tool_calls"]}
    log = read_log([both, gives("007", "2"), asks("c", "1"), gives("C", "1"), gives("stray", "9")])
    found = [(call.name, call.result) for message in log for call in message.tool_calls]
    assert found == [("a", None), ("b", "007"), ("c", "C"), ("unknown", "stray")]


def test_the_older_function_call_form():
    call = {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": '{"a": 1}'}}
    [message] = read_log([call, {"role": "function", "name": "f", "content": "ok"}])
    assert message.tool_calls == (ToolCall("f", {"a": 1}, "ok"),)


@dataclass
class Post:
    role: str
    content: str
    likes: int


@pytest.mark.parametrize(
    "data",
    [
        {"role": "admin", "content": "x"},
        {"role": "user", "name": "Ada"},
        {"role": "user", "content": "x"},
        {"role": "assistant", "content": "x", "confidence": 0.9},
        {"role": "assistant", "content": {"hours": 20}},
        {"role": ["a"], "type": {}, "kind": 1, "content": "x"},
        {"text": "x", "sources": ["a"]},
        {"output": "x", "object": "chair"},
        {"type": "message", "content": "x"},
        {"type": "system", "content": "x"},
        {"type": "reasoning", "id": 1, "text": "x"},
        {"type": "function_call", "id": "n1", "line": 4},
        {"choices": ["a", "b"], "answer": "a"},
        {"messages": ["a", "b"]},
        {"messages": []},
        {"title": "A sample chat", "messages": [user("a"), says("b")]},
        [{"role": "user", "name": "Ada"}, {"role": "assistant", "name": "Bo"}],
        [{"role": "user", "content": "x"}, {"role": "admin", "content": "y"}],
        [{"role": "assistant", "content": "x", "score": 1}],
        [{"type": "text", "text": "x", "page": 3}],
        [SYSTEM, user("A prompt that the target wrote")],
        [("user", 3), ("system", 4)],
        Post("assistant", "x", 3),
        [],
        0,
    ],
    ids=str,
)
def test_ordinary_data_keeps_all_its_fields(data):
    reading = read_output(data, read_input("go"))
    [message] = reading.messages
    assert json.loads(message.content) == to_data(data)
    assert not reading.shows_tools


def test_structured_input_keeps_all_its_fields():
    given = {"ticket": 7, "messages": [user("a")]}
    assert json.loads(read_input(given)[0].content) == given


def test_inputs_that_are_messages():
    expected = (Message("system", "Be brief."), Message("user", "a\nb", attachments=("image",)))
    parts = [{"type": "text", "text": "a"}, {"type": "image_url", "image_url": {}}, {"type": "text", "text": "b"}]
    assert read_input([SYSTEM, user(parts)]) == expected
    assert read_input({"system": "Be brief.", "messages": [user(parts)]}) == expected
    assert read_input([("system", "Be brief."), ("human", parts)]) == expected
    assert read_input([expected[0], user(parts) | {"sent": "noon"}]) == expected


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ({"object": "chat.completion", "choices": []}, "holds no message"),
        ({"object": "response", "output": [], "status": "failed", "error": {"message": "overloaded"}}, "overloaded"),
        ({"object": "chat.completion.chunk"}, "stream"),
        ([{"object": "chat.completion.chunk"}], "chunks"),
        (iter(["a"]), "stream"),
        ([user("go")], "no assistant message"),
        ({"messages": [user("go")], "answer": "a"}, "return that field"),
        ([user("go"), {"role": "assistant"}], "message 2"),
        ([asks("f"), None], "message 2"),
        (says(None), "no text and no tool call"),
        ([asks("")], "no name"),
        ([says([{"type": "text"}])], "holds no text"),
        ([says("a") | {"tool_calls": "f"}], "must be a list"),
    ],
)
def test_broken_outputs_name_their_cause(output, cause):
    with pytest.raises(UnreadableMessages, match=cause):
        read_output(output, read_input("go"))


@pytest.mark.parametrize("log", ["text", [], ["a"], [{"role": "robot", "content": "a"}], {"role": "user"}])
def test_a_log_must_be_messages(log):
    with pytest.raises(ValueError, match="role"):
        read_log(log)


def test_a_log_survives_both_dict_forms():
    log = (
        Message("system", "s"),
        Message("user", "q"),
        Message("assistant", "", (ToolCall("f", {"a": 1}, {"b": 2}, id="1"),)),
        Message("assistant", "a"),
    )
    assert read_log(to_chat(log)) == read_log(to_data(log)) == log


def test_chat_dicts_answer_every_call():
    asking, *results = to_chat([Message("assistant", "", (ToolCall("f", finished=False), ToolCall("g", error="down")))])
    assert [call["id"] for call in asking["tool_calls"]] == [each["tool_call_id"] for each in results]
    assert [json.loads(each["content"])["error"] for each in results] == ["the call never finished", "down"]


def test_any_shape_is_read_or_refused_clearly():
    chance = random.Random(1)
    keys = ["role", "content", "type", "tool_calls", "function", "name", "messages", "output", "object", "choices"]
    keys += ["message", "kind", "parts", "id", "part_kind", "data", "call_id", "stop_reason", "additional_kwargs"]
    keys += ["text", "summary", "args", "result", "error", "toolUse", "toolResult", "candidates", "functionCall"]
    keys += ["functionResponse", "response", "images", "attachments", "metadata", "stopReason", "media_type"]
    words = ["user", "assistant", "tool", "ai", "message", "text", "response", "function_call", "tool_result"]
    words += ["model", "non_standard", "mcp_call"]

    def anything(depth):
        kind = chance.randrange(5 if depth else 2)
        if kind < 2:
            return chance.choice([*words, None, 1])
        if kind == 2:
            return [anything(depth - 1) for _ in range(chance.randrange(3))]
        base = chance.choice(
            [{}, says("a"), asks("f"), gives("x"), user("go"), {"object": "chat.completion"}, {"role": "model"}]
        )
        return base | {chance.choice(keys): anything(depth - 1) for _ in range(chance.randrange(4))}

    refused = 0
    for _ in range(3000):
        try:
            read_output(anything(3), read_input(anything(2)))
        except UnreadableMessages:
            refused += 1
    assert 0 < refused < 3000


def test_an_empty_answer_in_a_transcript_is_an_answer():
    for output in ([Message("assistant", "")], [user("go"), says("")]):
        assert read_output(output, read_input("go")).messages == (Message("assistant", ""),)
