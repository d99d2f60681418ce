"""What a person is shown of an item to label it: all that the judge saw, and nothing that the judge said."""

import re
from collections.abc import Iterator

from evaltui.analysis.labelled_outputs import input_of
from evaltui.core.media import hide_media
from evaltui.labels.grouping import CASE_FACTS
from evaltui.presentation.styled import Line
from evaltui.presentation.values import whole_text
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.records import ItemResult

MAX_CHARACTERS = 20_000  # of one value; more would make each key slow

_CRITERION = re.compile(r"^<(criteri(?:on|a)-\w+)>\n(.*?)\n</\1>", re.DOTALL | re.MULTILINE)


def criterion_text(info: ScorerInfo, item: ItemResult | None) -> str:
    """The criterion as a built-in judge was given it for this item, or else the scorer's description."""
    steps = item.results[info.id].steps if item and info.id in item.results else ()
    if found := next((found for step in steps if (found := _CRITERION.search(step.prompt or ""))), None):
        return found[2]
    return info.description or next((step.instructions for step in steps if step.instructions), info.id)


def input_lines(item: ItemResult) -> Iterator[Line]:
    yield [(shortened(input_of(item)), "")]
    for name in CASE_FACTS:
        if (value := getattr(item, name)) is not None:
            yield from ((), [(name.replace("_", " "), "dim")], [(shortened(value), "")])


def output_lines(item: ItemResult) -> Iterator[Line]:
    """The answer, or the whole conversation with its tool calls."""
    if not item.messages:
        yield [(shortened(item.answer), "")] if item.answer.strip() else [("(an empty answer)", "dim")]
    for message in item.messages:
        for call in message.get("tool_calls", ()):
            outcome = call.get("error") or call.get("result")
            yield [(f"{call['name']} ", "note"), (_on_one_line(call.get("args", {})), "dim")]
            yield [("  → ", "dim"), (_on_one_line(outcome), "bad" if call.get("error") else "dim")]
        if message["role"] != "system" and message.get("content"):
            yield [(f"{message['role']}: ", "focus"), (shortened(message["content"]), "")]


def shortened(value: object) -> str:
    text = whole_text(hide_media(value))
    return text if len(text) <= MAX_CHARACTERS else f"{text[:MAX_CHARACTERS]}\n… {len(text):,} characters in all"


def _on_one_line(value: object) -> str:
    return " ".join(shortened(value).split())
