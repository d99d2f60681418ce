"""The order and content of an item's trace, which the dashboard and the text report share."""

import io

from evaltui.reports.trace import print_item
from evaltui.results.records import Span
from tests.support import states


def span(kind, name, given=None, output=None, *, parent=None, error=None, **fields):
    return Span(name, parent, kind, name, None, None, given, output, error, None, False, **fields)


def model(name, messages, reply, system="Be brief."):
    return span("model", name, {"system": system, "messages": messages, "tools": []}, reply)


def user(text):
    return {"role": "user", "content": text}


def assistant(text="", *calls):
    return {"role": "assistant", "content": text, "tool_calls": list(calls)}


def timeline(**fields):
    item, stream = states.item("a", {}, **{"input": "Dune?", "output": "Yes.", **fields}), io.StringIO()
    print_item(states.suite([], [item]), item, stream)
    return [line[4:] for line in stream.getvalue().splitlines() if line.startswith("    ")]


def test_a_tool_call_shows_once_between_the_model_calls_and_a_request_shows_what_is_new():
    asked = {"name": "find", "args": {"title": "Dune"}, "id": "c1"}
    transcript = [user("Dune?"), assistant("", {**asked, "result": 2})]
    spans = (
        model("first", transcript[:1], assistant("", asked)),
        span("tool", "find", asked["args"], 2, call_id="c1"),
        model("second", transcript, assistant("Yes."), system="Be kind."),
    )
    assert timeline(spans=spans, messages=(*transcript, assistant("Yes."))) == [
        "system: Be brief.",
        "model first",
        "  user: Dune?",
        "  asks for 1 tool call",
        "tool find",
        '  arguments: {"title": "Dune"}',
        "  result: 2",
        "model second",
        "  system: Be kind.",
        "  after 2 earlier messages",
        "  assistant: Yes.",
    ]


def test_words_that_the_user_repeats_are_new():
    first = model("first", [user("yes")], assistant("Sure?"))
    second = model("second", [user("yes"), assistant("Sure?"), user("yes")], assistant("Done."))
    assert timeline(spans=(first, second))[-3:] == ["  after 2 earlier messages", "  user: yes", "  assistant: Done."]


def test_a_call_that_the_model_asked_for_and_that_never_ran_is_shown():
    ran, dropped = ({"name": "find", "args": {"n": n}, "id": f"c{n}", "finished": False} for n in (1, 2))
    spans = (
        model("first", [user("Dune?")], assistant("", ran)),
        span("tool", "find", {"n": 1}, "ok", call_id="c1"),
        model("second", [user("Dune?"), assistant("", ran)], assistant("", dropped)),
    )
    lines = [line.strip() for line in timeline(spans=spans)]
    assert [line for line in lines if line.startswith("arguments")] == ['arguments: {"n": 1}', 'arguments: {"n": 2}']
    assert lines[-1] == "error: the call never finished"


def test_spans_stand_in_their_turns_and_inside_their_steps():
    call = {"name": "find", "args": {}}
    messages = (user("Hi"), assistant("Hello."), user("Dune?"), assistant("Yes.", call))
    spans = (span("step", "greet"), span("step", "search", turn=1), span("tool", "find", parent="search", turn=1))
    assert timeline(input=["Hi", "Dune?"], messages=messages, spans=spans) == [
        "user: Hi",
        "step greet",
        "assistant: Hello.",
        "user: Dune?",
        "step search",
        "  tool find",
        "assistant: Yes.",
    ]


def test_a_call_in_the_history_does_not_hide_a_new_one_of_the_same_tool():
    old, new = ({"name": "find", "args": {"title": title}} for title in ("Emma", "Dune"))
    history = [user("Emma?"), assistant("No.", old), user("Dune?")]
    lines = timeline(
        input=history, messages=(*history, assistant("Yes.", new)), spans=(span("tool", "find", {"q": 1}),)
    )
    assert [line for line in lines if "arguments" in line] == [
        '  arguments: {"title": "Emma"}',
        '  arguments: {"q": 1}',
    ]


def test_an_item_with_only_messages_and_a_trajectory_shows_each_call_once():
    call = {"name": "find", "args": {"value": 3}, "result": [1]}
    found = {"step_type": "tool_call", "name": "find", "tool_args": {"value": 3}, "tool_result": {"value": [1]}}
    trajectory = ({"step_type": "workflow_step", "name": "search", "output": "ok", "children": [found]},)
    messages = ({"role": "system", "content": "Be brief."}, user("Dune?"), assistant("Yes.", call))
    assert timeline(messages=messages, trajectory=trajectory) == [
        "system: Be brief.",
        "step search",
        "  tool find",
        '    arguments: {"value": 3}',
        "    result: [1]",
        "  output: ok",
    ]


def test_the_calls_of_a_turn_that_failed_follow_the_turns_before_it():
    messages = (user("Emma?"), assistant("No.", {"name": "find", "args": {"title": "Emma"}}))
    trajectory = ({"step_type": "tool_call", "name": "find", "tool_args": {"title": "Dune"}},)
    lines = timeline(input=["Emma?", "Dune?"], output=None, error="KeyError", messages=messages, trajectory=trajectory)
    assert lines[2:] == [
        '  arguments: {"title": "Emma"}',
        "assistant: No.",
        "tool find",
        '  arguments: {"title": "Dune"}',
    ]


def test_data_of_another_shape_is_shown_as_it_is():
    spans = (span("model", "embed", {"texts": ["Dune"]}, "1 vector", parent="gone"),)
    assert timeline(spans=spans, messages=({"role": "critic"},)) == [
        'unknown: {"role": "critic"}',
        "model embed",
        '  input: {"texts": ["Dune"]}',
        "  output: 1 vector",
    ]
