import socket
from functools import partial
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from evaltui import Agent, ScriptedModel, tool
from evaltui.core.errors import EvaltuiError, SuiteError
from evaltui.llm.limiter import CallLimiter
from evaltui.results.records import ModelCalls, Spending, Usage
from evaltui.traces.messages import Message, ToolCall
from tests.llm.helpers import MemoryCache, working
from tests.support.stand_in import Reply, raw


@tool(name="find_book")
def find(title: Annotated[str, Field(description="The exact title")], copies: int = 1):
    """Look a book up."""
    if title == "Nothing":
        raise LookupError("no such book")
    return {"title": title, "copies": copies}


async def hours():
    return "9 to 5"


def run_once(function, args):
    """The call of a scripted agent that calls one tool and then answers."""

    def script(request):
        return "done" if request.messages[-1].tool_calls else ToolCall(request.tools[0].name, args)

    return Agent(ScriptedModel(script), "Help.", [function])("go")[0].tool_calls[0]


def test_the_loop_calls_tools_and_reports_back(server, model):
    server.queue(Reply("Looking.", [("find_book", {"title": "Dune", "copies": "2"}), ("hours", {})]), "We have it.")
    limiter = CallLimiter(cache=MemoryCache())
    with working(limiter, None):
        first, last = Agent(model, "Help.", [find, hours], base_url=server.url)("Dune?")
    assert [(call.name, call.result) for call in first.tool_calls] == [
        ("find_book", {"title": "Dune", "copies": 2}),
        ("hours", "9 to 5"),
    ]
    assert (first.content, last) == ("Looking.", Message("assistant", "We have it."))
    assert server.requests[1].tool_results == ['{"title": "Dune", "copies": 2}', "9 to 5"]
    assert (
        limiter.spending() == Spending(target_usage=(Usage(model, 180, 20),), target_calls=ModelCalls(2, 0))
        and not limiter.cache
    )
    described = server.requests[0].body["tools"][0]
    described = described.get("function", described)
    schema = described.get("parameters") or described["input_schema"]
    assert (described["name"], described["description"], schema["required"]) == ("find_book", find.__doc__, ["title"])
    assert schema["properties"]["title"]["description"] == "The exact title"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (("find_book", {"title": "Nothing"}), "LookupError: no such book"),
        (("burn_book", {}), 'no tool named "burn_book"'),
        (("find_book", '{"title": "Du'), "not a valid JSON object"),
        (("find_book", {}), 'field "title" is missing'),
        (("find_book", {"title": "Dune", "shelf": 1}), 'field "shelf"'),
    ],
)
def test_a_bad_call_is_a_failed_call_that_the_model_hears_of(server, model, call, words):
    server.queue(Reply(tool_calls=[call]), "Sorry.")
    first, last = Agent(model, "Help.", [find], base_url=server.url)("Dune?")
    assert first.tool_calls[0].failed and words in first.tool_calls[0].error
    assert words in server.requests[1].tool_results[0] and last.content == "Sorry."


def test_history_is_sent_and_not_returned(server, model):
    history = (
        Message("system", "Be brief."),
        Message("user", "Hours?"),
        Message("assistant", tool_calls=(ToolCall("hours", result="9 to 5"),)),
        Message("assistant", "9 to 5."),
    )
    server.answer = "No."
    assert Agent(model, "Help.", [hours], base_url=server.url)("Sundays?", history) == [Message("assistant", "No.")]
    (request,) = server.requests
    assert "Be brief." in request.system and (request.prompt, request.tool_results) == ("Sundays?", ["9 to 5"])
    assert str(request.messages).count("past_2_0") == 2


def test_signed_reasoning_goes_back_unchanged(server):
    blocks = [
        {"type": "thinking", "thinking": "hm", "signature": "s"},
        {"type": "tool_use", "id": "a", "name": "hours", "input": {}},
    ]
    call = {"id": "a", "type": "function", "function": {"name": "hours", "arguments": "{}"}, "extra_content": {"s": 1}}
    server.queue(raw(200, {"content": blocks}), "ok", raw(200, {"choices": [{"message": {"tool_calls": [call]}}]}))
    assert Agent("anthropic/m", "Help.", [hours], base_url=server.url)("When?")[0].reasoning == "hm"
    Agent("gemini/m", "Help.", [hours], base_url=server.url)("When?")
    assert server.requests[1].messages[1]["content"] == blocks
    assert server.requests[3].messages[2]["tool_calls"] == [call]


def test_thinking_with_only_a_closing_tag_is_not_the_answer(server):
    server.answer = "Paris? No.\n</think>\n\nIt is Lyon."
    (message,) = Agent("openai/m", "Help.", base_url=server.url)("Where?")
    assert (message.content, message.reasoning) == ("It is Lyon.", "Paris? No.")


def test_running_out_of_steps_is_an_error():
    agent = Agent(ScriptedModel(lambda request: [ToolCall("hours")]), "Help.", [hours], max_steps=3)
    with (
        working(scorer_id=None) as context,
        pytest.raises(EvaltuiError, match=r"after 3 steps, last hours.*max_steps"),
    ):
        agent("When?")
    assert context.stats.live == 3 and agent.scripted and agent.label == "scripted"


class Place(BaseModel):
    city: str


def test_parameters_of_every_kind():
    def odd(place: "Place", /, schema, _hidden: int = Field(3, ge=1), *rest, model_config="x", **more):
        return [place.city, schema, _hidden, model_config, more]

    call = run_once(odd, {"place": {"city": "Oslo"}, "schema": 1, "other": 2})
    assert call.result == ["Oslo", 1, 3, "x", {"other": 2}]
    assert run_once(partial(find, copies=7), {"title": "Dune"}).result["copies"] == 7
    assert run_once(partial(find, copies=7), {"title": "Dune", "copies": 1}).failed


def test_a_call_keeps_its_arguments_and_result_as_they_were():
    shelf = ["Dune"]

    def take(titles):
        titles.clear()
        return shelf

    call = run_once(take, {"titles": ["Emma"]})
    shelf.clear()
    assert (call.args, call.result) == ({"titles": ["Emma"]}, ["Dune"])


def connect(connection: socket.socket): ...


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": "openai/m"}, "OPENAI_API_KEY"),
        ({"tools": hours}, "list of functions"),
        ({"tools": [hours, hours]}, 'two tools are named "hours"'),
        ({"tools": [lambda: 1]}, "tool 1 needs a name"),
        ({"tools": [connect]}, 'tool "connect" cannot be described'),
        ({"max_steps": 0}, "max_steps"),
    ],
)
def test_mistakes_are_found_before_any_call(options, words):
    with pytest.raises(SuiteError, match=rf"test_agent.py:\d+: .*{words}"):
        Agent(**{"model": ScriptedModel(print), "instructions": "Help.", **options}).check()
