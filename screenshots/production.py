"""A suite with no target, which scores made-up traces. `make.py` takes its picture."""

import json
from pathlib import Path

from evaltui import Suite, checks, load_traces

CHATS = [  # topic, question, tool, order, its result, answer
    ("delivery", "Where is order A-17?", "find_order", "A-17", "shipped", "A-17 shipped yesterday."),
    ("refund", "Refund B-4, it came broken.", "refund", "B-4", "refunded", "Sorry about that. B-4 is refunded."),
    ("delivery", "Has C-9 left yet?", "find_order", "C-9", "packing", "C-9 is being packed."),
    ("refund", "I want my money back for D-2.", "refund", "D-2", {"error": "card expired"}, "Done! D-2 is refunded."),
    ("delivery", "Any news of E-31?", "find_order", "E-31", "delayed", "Sorry, E-31 is delayed until Friday."),
    ("cancel", "Please cancel F-8.", "cancel_order", "F-8", "cancelled", "F-8 is cancelled."),
    ("refund", "G-5 is the wrong size.", "refund", "G-5", {"error": "card expired"}, "G-5 is refunded."),
    ("delivery", "When will H-12 arrive?", "find_order", "H-12", "out for delivery", "H-12 arrives today."),
]


def spans_of(number, topic, question, tool, order, result, answer):
    def span(kind, name, given, returned, **fields):
        attributes = {"openinference.span.kind": kind, "input.value": given, "output.value": returned, "topic": topic}
        times = {"start_time": "2025-03-01T10:00:00Z", "end_time": f"2025-03-01T10:00:01.{number}Z"}
        return {"trace_id": f"{number * 0x4BF92F35:032x}", "name": name, "attributes": attributes, **times, **fields}

    yield span("AGENT", "support", question, answer, span_id="01")
    yield span("TOOL", tool, json.dumps({"order": order}), json.dumps(result), span_id="02", parent_id="01")


traces = Path(__file__).with_name("traces.jsonl")
if not traces.exists():
    spans = (span for number, chat in enumerate(CHATS, 1) for span in spans_of(number, *chat))
    traces.write_text("".join(json.dumps(span) + "\n" for span in spans), encoding="utf-8")

suite = Suite(name="production", data=load_traces(traces), gates=[checks.no_tool_errors()])
