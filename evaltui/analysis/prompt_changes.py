"""Finds how the agent's requests to its model differ between two runs."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct

from evaltui.analysis.item_changes import ItemPair
from evaltui.core.prefixes import shared_start
from evaltui.core.values import to_text
from evaltui.results.records import ItemResult, Span

_MAX_CHANGES = 20


class PromptChange(Struct, frozen=True):
    """One edit to a part of the requests. `before` and `after` are those of the first of its `cases`."""

    part: Literal["model", "system prompt", "tools", "first message"]
    before: str
    after: str
    cases: int = 1


def prompt_changes(pairs: Sequence[ItemPair]) -> list[PromptChange]:
    """Group the cases by edit, so that one change to a template is listed once. The most widespread come first."""
    groups: dict[tuple[str, str, str], tuple[PromptChange, set[str]]] = {}
    for was, now in pairs:
        if was.spans and now.spans:
            for change in item_prompt_changes(was, now):
                groups.setdefault((change.part, *_edit(change.before, change.after)), (change, set()))[1].add(now.id)
    largest = sorted(groups.values(), key=lambda group: -len(group[1]))[:_MAX_CHANGES]
    return [PromptChange(change.part, change.before, change.after, len(cases)) for change, cases in largest]


def item_prompt_changes(was: ItemResult, now: ItemResult) -> Iterator[PromptChange]:
    """Compare what the agent's code wrote. Later messages are left out, since they follow from the model's replies."""
    old, new = _first_requests(was), _first_requests(now)
    for number, (before, after) in enumerate(zip(old, new, strict=False)):
        if before.name != after.name:
            yield PromptChange("model", before.name, after.name)
        if _system(before) != _system(after):
            yield PromptChange("system prompt", _system(before), _system(after))
        if (before.input.get("tools") or []) != (after.input.get("tools") or []):
            yield PromptChange("tools", _tools_text(before), _tools_text(after))
        if not number and was.input == now.input and _messages_text(before) != _messages_text(after):
            yield PromptChange("first message", _messages_text(before), _messages_text(after))


def _first_requests(item: ItemResult) -> list[Span]:
    """The first request with each system prompt: one for each agent that took part."""
    requests: dict[str, Span] = {}
    for span in item.spans:
        if span.kind == "model" and isinstance(span.input, dict) and "messages" in span.input:
            requests.setdefault(_system(span), span)
    return list(requests.values())


def _system(span: Span) -> str:
    return to_text(span.input.get("system") or "")


def _tools_text(span: Span) -> str:
    return "\n".join(map(to_text, span.input.get("tools") or ()))


def _messages_text(span: Span) -> str:
    messages: list[Any] = span.input["messages"] or []
    return "\n\n".join(to_text(said.get("content", "") if isinstance(said, dict) else said) for said in messages)


def _edit(before: str, after: str) -> tuple[str, str]:
    """The lines that went and came, without the start and the end that both have."""
    old, new = before.splitlines(), after.splitlines()
    shared = set(old) & set(new)
    before, after = ("\n".join(line for line in lines if line not in shared) for lines in (old, new))
    start = shared_start(before, after)
    before, after = before[start:][::-1], after[start:][::-1]
    end = shared_start(before, after)
    return before[end:], after[end:]
