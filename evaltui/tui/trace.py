"""One item's trace, as an outline."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import msgspec

from evaltui.analysis.item_changes import shown_output
from evaltui.base.text import one_line, plural
from evaltui.reports import wording
from evaltui.results.events import ItemProgress
from evaltui.results.records import ErrorDetail, ItemResult, ScorerInfo, ScorerResult, StepResult
from evaltui.results.suite_state import SuiteState
from evaltui.tui import marks
from evaltui.tui.insights import tool_calls_of
from evaltui.tui.values import preview
from evaltui.tui.widgets.lines import GAP, Line, StyledText, join, styled, without_folders
from evaltui.tui.widgets.outline import MAX_MEMBERS, FileLine, Node, field, note

Nodes = Iterator[Node | None]


def place_of(record: ErrorDetail | ItemResult | ScorerInfo | None) -> FileLine | None:
    return (record.file, record.line) if record is not None and record.file else None


def failing_place(item: ItemResult) -> FileLine | None:
    details = [item.error_detail, *(result.error_detail for result in item.results.values())]
    return next(filter(None, map(place_of, details)), None)


def scorer_key(scorer_id: str) -> str:
    return f"scorer {scorer_id}"


def item_nodes(suite: SuiteState, item: ItemResult, progress: ItemProgress | None, before: ItemResult | None) -> Nodes:
    case = place_of(item)
    yield field("input ", item.input, open=isinstance(item.input, dict), place=case)
    output = shown_output(item)
    yield field("output", output, open=not isinstance(output, str))
    yield field("ground truth", item.ground_truth, open=False, place=case)
    yield from error_nodes(item.error, item.error_detail)
    if progress is not None and progress.scorer_id is None:
        yield Node("target", [("target", "bold"), GAP, *_under_way(progress)])
    else:
        yield _target(suite, item)
    infos = list(suite.plan.scorers)
    if progress is None:  # what explains the item's status comes first
        infos.sort(key=lambda info: not (info.id in item.results and _needs_a_look(info, item.results[info.id])))
    for info in infos:
        if (result := item.results.get(info.id)) is not None:
            yield _scorer(info, result, before.results.get(info.id) if before else None)
        elif progress is not None and progress.scorer_id == info.id:
            head = [("… ", "focus"), (one_line(info.id), "bold"), GAP, *_under_way(progress)]
            yield Node(scorer_key(info.id), head, children=partial(map, _step, progress.steps), place=place_of(info))
    for name in ("context", "expected_trajectory", "request_context", "metadata"):
        yield field(name.replace("_", " "), getattr(item, name), open=False, place=case)


def error_nodes(error: str | None, detail: ErrorDetail | None) -> Nodes:
    place = place_of(detail)
    label = f"error in {detail.step}" if detail and detail.step else "error"
    yield field(label, error, "error", place=place)
    if error is not None and detail is not None:
        where = wording.place(detail.file, detail.line)
        excerpt = field(without_folders(one_line(where, 300)), detail.excerpt, place=place)
        yield excerpt or field("at", where or None, place=place)
        yield field("traceback", detail.traceback, place=place)


def _under_way(progress: ItemProgress) -> Line:
    step = "running" if progress.scorer_id is None else progress.step
    doing = f"{step}… {wording.duration(progress.elapsed_ms)}"
    return join([[(doing, "focus")], [(one_line(progress.waiting or ""), "warn")]])


def _target(suite: SuiteState, item: ItemResult) -> Node:
    label = suite.plan.target
    facts = [one_line(label or "recorded output", 40), wording.duration(item.duration_ms) if item.duration_ms else ""]
    reused = [marks.REUSED, (" reused", "note")] if item.reused else []
    head = [("target", "bold"), GAP, *join([[(wording.joined(facts), "dim")], reused])]
    usage = wording.usage_text(item)

    def children() -> Nodes:
        calls = tool_calls_of(item)
        # A trajectory wraps plain results in an object, so the messages are better where they say as much.
        plain = len(calls) >= len(item.trajectory) and all(
            step.get("step_type") == "tool_call" and not step.get("children") for step in item.trajectory
        )
        yield from _calls(calls) if plain else _trajectory(item.trajectory)
        if item.messages:
            turns = sum(message.get("role") == "user" for message in item.messages)
            title = [("conversation", "dim"), GAP, (plural(len(item.messages), "message"), "dim")]
            yield Node("conversation", title, item.messages, children=lambda: _messages(item.messages), open=turns > 1)
        elif shown_output(item) is not item.output:
            yield field("returned", item.output, open=False)
        yield field("usage", usage or None, "dim")
        yield field("printed", item.logs or None, open=False)

    has_more = any([shown_output(item) is not item.output, item.trajectory, item.messages, usage, item.logs])
    return Node("target", head, item.output, children=children if has_more else None)


def _messages(messages: Iterable[dict[str, Any]]) -> Nodes:
    for number, message in enumerate(messages):
        role = one_line(str(message.get("role", "message")), 20)
        for label, text in (("reasoning", message.get("reasoning")), (role, message.get("content"))):
            if node := field(label, text or None, open=False):
                node.key = f"{label} {number}"
                yield node
        yield from _calls(message.get("tool_calls", ()), f"{number}.")


def _calls(calls: Iterable[dict[str, Any]], prefix: str = "") -> Nodes:
    for number, call in enumerate(calls):
        error = call.get("error") or (None if call.get("finished", True) else "the call never finished")
        parts = {"arguments": call.get("args", {}), "result": call.get("result")}
        yield _call(f"call {prefix}{number}", call, parts, error, is_tool=True)


def _trajectory(steps: Iterable[dict[str, Any]]) -> Nodes:
    for number, step in enumerate(steps):
        is_tool = step.get("step_type") == "tool_call"
        names = (
            {"arguments": "tool_args", "result": "tool_result"} if is_tool else {"input": "input", "output": "output"}
        )
        parts = {label: step.get(name) for label, name in names.items()}
        yield _call(f"call {number}", step, parts, step.get("error"), is_tool=is_tool)


def _call(key: str, call: dict[str, Any], parts: dict[str, Any], error: Any, *, is_tool: bool) -> Node:
    given, got = parts.values()
    failed = error is not None or not call.get("success", True)
    head: list[StyledText] = [("tool " if is_tool else "step ", "dim"), (one_line(str(call.get("name")), 60), "note")]
    if failed:
        head.append((" failed", "bad"))
    outcome = [(one_line(str(error)), "bad")] if error is not None else preview(got, 200)
    summary = [*(preview(given, 60) if is_tool else ()), (" → " if is_tool else "→ ", "dim"), *outcome]

    def children() -> Nodes:
        yield from (field(label, value) for label, value in parts.items())
        yield field("error", error, "bad")
        if isinstance(took := call.get("duration_ms"), int | float):
            yield field("took", wording.duration(took), "dim")
        yield from _trajectory(call.get("children", ()))

    return Node(key, head, call, children=children, summary=summary, open=error is not None)


def _needs_a_look(info: ScorerInfo, result: ScorerResult) -> bool:
    missing_evidence = result.not_scorable is not None and result.not_scorable.lacks_evidence
    return info.misses(result) or result.error is not None or missing_evidence


def _scorer(info: ScorerInfo, result: ScorerResult, was: ScorerResult | None) -> Node:
    mark = marks.result_mark(info, result)
    head: list[StyledText] = [mark, (f" {one_line(info.id, 60)}", "bold"), GAP]
    skip = result.not_scorable
    if result.score is not None:
        head.append((wording.score_text(result.score, info), mark[1] if info.misses(result) else ""))
        if was is not None and was.score is not None and (arrow := marks.arrow(info, result.score - was.score))[0]:
            head += [(" ", ""), arrow, (f" was {wording.score_text(was.score, info)}", "dim")]
    else:
        head.append(("error" if skip is None else "no evidence" if skip.lacks_evidence else "not scorable", mark[1]))
    reason = skip.reason if skip else result.reason

    def children() -> Nodes:
        yield note("reason", reason, "") if reason else None
        yield from error_nodes(result.error, result.error_detail)
        broken = result.error_detail.step if result.error_detail else None
        yield from (_step(step, open=step.name == broken) for step in result.steps[:MAX_MEMBERS])

    return Node(
        scorer_key(info.id),
        head,
        msgspec.to_builtins(result),
        children=children,
        summary=[(one_line(result.error or reason or "", 200), "dim")],
        open=_needs_a_look(info, result),
        place=place_of(info),
    )


def _step(step: StepResult, *, open: bool = False) -> Node:
    head: list[StyledText] = [
        (f"{step.name:<16}", "note"),
        (f"{step.kind:<8} {wording.duration(step.duration_ms):>7}", "dim"),
    ]
    head += [("  judge ", "dim"), *marks.calls(step.judge_calls)]
    if step.used_network:
        head.append((" ⚠ used the network", "warn"))

    def children() -> Nodes:
        attempts = plural(len(step.attempts), "attempt") if step.attempts else ""
        yield field("model", wording.joined([step.model, wording.usage_text(step), attempts]) or None, "dim")
        yield field("instructions", step.instructions or None, open=False)
        yield field("prompt", step.prompt)
        for number, attempt in enumerate(step.attempts, 1):
            label = f"attempt {number}"
            if attempt.error is not None:
                yield field(label, f"{attempt.error} ({wording.duration(attempt.duration_ms)})", "warn")
                yield field(f"{label} reply", attempt.reply, open=False)
        yield field("raw reply", step.reply)
        yield field("result", step.result) or note("result", "no result")

    summary = styled(preview(step.result, 120), "dim") if step.result is not None else ()
    return Node(step.name, head, msgspec.to_builtins(step), children=children, summary=summary, open=open)
