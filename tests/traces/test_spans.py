"""An item's spans: each call once, in its true order, whichever source showed it."""

import pytest

from evaltui import Agent, Case, ScriptedModel, ToolCall, checks, run_evals_sync, step, tool

FIELDS = {"id", "parent_id", "kind", "name", "start_ms", "duration_ms", "input", "output", "error", "usage", "replayed"}


@tool
def find(order):
    return {"status": "late"}


def refund(order):
    return "refunded"


@step
def look_up(order):
    return find(order)


def item_of(target, case=None):
    return run_evals_sync(
        data=[case or Case("A-17")], target=target, gates=[checks.includes("done")], cache=False
    ).items[0]


def outline(item):
    names = {span.id: span.name for span in item.spans}
    assert len(names) == len(item.spans)
    return [(span.kind, span.name, names.get(span.parent_id)) for span in item.spans]


def said(*names):
    calls = [
        {"id": f"c{n}", "function": {"name": name, "arguments": '{"order": "A-17"}'}} for n, name in enumerate(names)
    ]
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in calls]
    return [{"role": "assistant", "tool_calls": calls}, *results, {"role": "assistant", "content": "done"}]


def test_steps_and_tools_nest_and_have_their_times():
    item = item_of(lambda order: look_up(order) and find(order) and "done")
    assert outline(item) == [("step", "look_up", None), ("tool", "find", "look_up"), ("tool", "find", None)]
    assert [span.start_ms for span in item.spans] == sorted(span.start_ms for span in item.spans)
    assert (item.spans[1].input, item.spans[1].output) == ({"order": "A-17"}, {"status": "late"})


def test_a_call_that_is_recorded_and_returned_has_one_span_between_the_others():
    item = item_of(lambda order: find(order) and said("greet", "find", "refund"))
    assert [(span.name, span.call_id) for span in item.spans] == [("greet", "c0"), ("find", "c1"), ("refund", "c2")]
    assert item.spans[1].output == {"status": "late"}


def test_an_agents_model_calls_stand_between_its_tools():
    replies = iter([ToolCall("refund", {"order": "A-17"}), ToolCall("find", {"order": "A-17"}), "done"])
    item = item_of(Agent(ScriptedModel(lambda _: next(replies)), "Be brief.", [find, refund]))
    assert [span.name if span.kind == "tool" else span.kind for span in item.spans] == [
        *("model", "refund", "model", "find", "model")
    ]
    first = item.spans[0].input
    assert (first["system"], first["messages"]) == ("Be brief.", [{"role": "user", "content": "A-17"}])
    assert [spec["name"] for spec in first["tools"]] == ["find", "refund"]
    assert (item.spans[1].output, item.spans[1].finished) == ("refunded", True)


def test_a_returned_system_prompt_is_kept():
    opening = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "A-17"}]
    assert item_of(lambda _: opening + said("find")).messages[0]["content"] == "Be brief."


@pytest.mark.parametrize("breaks_off", [False, True])
def test_each_turn_keeps_its_spans(breaks_off):
    def target(order):
        look_up(order)
        return 1 / 0 if breaks_off and order == "B" else "done"

    item = item_of(target, Case(inputs=["A", "B"]))
    assert outline(item) == [("step", "look_up", None), ("tool", "find", "look_up")] * 2
    assert [span.turn for span in item.spans] == [0, 0, 1, 1]


def test_the_report_has_every_field_of_a_span(project):
    target = "@tool\ndef find(order): return 'done'\n"
    project.write(
        "a_suite.py", f"from evaltui import *\n{target}s = Suite('s', [Case('a')], find, [checks.includes('d')])"
    )
    assert set(project.run().suite["items"][0]["spans"][0]) == FIELDS
