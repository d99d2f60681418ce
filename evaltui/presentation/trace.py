"""Builds the tree of one item: its case, what the target did, and each scorer's steps."""

from functools import partial

from evaltui.analysis.item_changes import shown_output
from evaltui.core.text import one_line, plural
from evaltui.presentation import formatting, marks
from evaltui.presentation.inputs import shown_input
from evaltui.presentation.styled import GAP, Line, StyledText, join, styled
from evaltui.presentation.timeline import Timeline, conversation_so_far
from evaltui.presentation.tree import Field, FileLine, Nodes, Section, place_of
from evaltui.presentation.values import preview
from evaltui.results.events import ItemProgress
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.records import ErrorDetail, ItemResult, ScorerResult, StepResult
from evaltui.results.suite_state import SuiteState

_ENDINGS: dict[str | None, str] = {"done": "the user was done", "max_turns": "the user ran out of turns"}


def failing_place(item: ItemResult) -> FileLine | None:
    details = [item.error_detail, *(result.error_detail for result in item.results.values())]
    return next(filter(None, map(place_of, details)), None)


def scorer_key(scorer_id: str) -> str:
    return f"scorer {scorer_id}"


def item_nodes(
    suite: SuiteState, item: ItemResult, progress: ItemProgress | None = None, before: ItemResult | None = None
) -> Nodes:
    """The item's tree. `progress` is given while it runs, and `before` is the same item in the last run."""
    case = place_of(item)
    yield Field("goal  ", item.goal, open=False, place=case)
    if item.goal is None or item.input != [item.goal]:
        yield Field("input ", shown_input(item), open=isinstance(item.input, dict), place=case)
    output = shown_output(item)
    yield Field("output", output, open=not isinstance(output, str))
    yield Field("ground truth", item.ground_truth, open=False, place=case)
    yield from error_nodes(item.error, item.error_detail)
    if progress is not None and progress.scorer_id is None:
        yield Section("target", [("target", "bold"), GAP, *_under_way(progress)])
        yield from conversation_so_far(item)
    else:
        yield _target(suite, item)
    for metric, miss in suite.metric_misses(item) if progress is None else ():
        yield Field(one_line(metric.id, 48), miss.reason, "warn", place=place_of(metric))
    yield Field("measures", item.measures or None)
    infos = list(suite.plan.scorers)
    if progress is None:  # what explains the item's status comes first
        infos.sort(key=lambda info: not (info.id in item.results and _needs_a_look(info, item.results[info.id])))
    for info in infos:
        if (result := item.results.get(info.id)) is not None:
            yield _scorer(info, result, before.results.get(info.id) if before else None)
        elif progress is not None and progress.scorer_id == info.id:
            head = [("… ", "focus"), (one_line(info.id), "bold"), GAP, *_under_way(progress)]
            yield Section(scorer_key(info.id), head, children=partial(map, _step, progress.steps), place=place_of(info))
    for name in ("context", "expected_trajectory", "request_context", "metadata"):
        yield Field(name.replace("_", " "), getattr(item, name), open=False, place=case)


def error_nodes(error: str | None, detail: ErrorDetail | None) -> Nodes:
    if error is None:
        return
    place = place_of(detail)
    yield Field(f"error in {detail.step}" if detail and detail.step else "error", error, "error", place=place)
    if detail is not None:
        yield Field("at", formatting.place(detail.file, detail.line) or None, place=place)
        yield Field("", detail.excerpt, place=place)
        yield Field("traceback", detail.traceback, place=place, only_in_full=True)


def _under_way(progress: ItemProgress) -> Line:
    step = "running" if progress.step == "target" else progress.step
    doing = f"{step}… {formatting.duration(progress.elapsed_ms)}"
    return join([[(doing, "focus")], [(one_line(progress.waiting or ""), "warn")]])


def _target(suite: SuiteState, item: ItemResult) -> Section:
    label = one_line(suite.plan.target or "recorded output", 80)
    facts = formatting.joined([label, formatting.duration(item.duration_ms) if item.duration_ms else ""])
    reused = [marks.REUSED, (" reused", "note")] if item.reused else []
    head = [("target", "bold"), GAP, *join([[(facts, "dim")], reused])]
    returned = item.output if shown_output(item) is not item.output else None
    usage = formatting.usage_text(item)

    def children() -> Nodes:
        yield from Timeline(item).nodes()
        yield Field("ended", _ENDINGS.get(item.ended), "warn" if item.ended == "max_turns" else "dim")
        used = {span.mock for span in item.spans}
        for index, mock in enumerate(item.mocks):
            yield Field(f"mock {index + 1} was not used", None if index in used else mock, "warn", open=False)
        if not item.messages:
            yield Field("returned", returned, open=False, only_in_full=True)
        elif returned is not None:
            value = [Field("value", returned)]
            yield Section("returned", [("returned", "dim")], returned, value.copy, open=False, repeats=True)
        yield Field("usage", usage or None, "dim")
        yield Field("printed", item.logs or None, open=False)

    has_more = any(
        [returned is not None, item.spans, item.trajectory, item.messages, item.mocks, item.ended, usage, item.logs]
    )
    return Section("target", head, item.output, children if has_more else None)


def _needs_a_look(info: ScorerInfo, result: ScorerResult) -> bool:
    missing_evidence = result.not_scorable is not None and result.not_scorable.lacks_evidence
    return info.misses(result) or result.error is not None or missing_evidence


def _scorer(info: ScorerInfo, result: ScorerResult, was: ScorerResult | None) -> Section:
    mark = marks.result_mark(info, result)
    head: list[StyledText] = [mark, (f" {one_line(info.id, 200)}", "bold"), GAP]
    skip = result.not_scorable
    head.append((formatting.result_text(result, info), mark[1] if result.score is None or info.misses(result) else ""))
    if was is not None and (arrow := marks.change_arrow(info, was, result))[0]:
        head += [(" ", ""), arrow, (f" was {formatting.result_text(was, info)}", "dim")]
    reason = skip.reason if skip else result.reason

    def children() -> Nodes:
        yield Field("reason", reason or None)
        yield from error_nodes(result.error, result.error_detail)
        broken = result.error_detail.step if result.error_detail else None
        yield from (_step(step, open=step.name == broken) for step in result.steps)
        yield Field("role", formatting.role_text(info), "dim")

    return Section(
        scorer_key(info.id),
        head,
        result,
        children=children,
        summary=[(one_line(gist, 200), "dim")] if (gist := result.error or reason) else (),
        open=_needs_a_look(info, result),
        place=place_of(info),
    )


def _step(step: StepResult, *, open: bool = False) -> Section:
    head: list[StyledText] = [
        (f"{step.name:<16}", "note"),
        (f"{step.kind:<8} {formatting.duration(step.duration_ms):>7}", "dim"),
    ]
    head += [("  judge ", "dim"), *marks.calls(step.judge_calls)]
    if step.used_network:
        head.append((" ⚠ used the network", "warn"))

    def exchange() -> Nodes:
        attempts = plural(len(step.attempts), "attempt") if step.attempts else ""
        yield Field("model", formatting.joined([step.model, formatting.usage_text(step), attempts]) or None, "dim")
        yield Field("instructions", step.instructions or None, open=False, only_in_full=True)
        yield Field("prompt", step.prompt, only_in_full=True)
        for number, attempt in enumerate(step.attempts, 1):
            label = f"attempt {number}"
            if attempt.error is not None:
                yield Field(label, f"{attempt.error} ({formatting.duration(attempt.duration_ms)})", "warn")
                yield Field(f"{label} reply", attempt.reply, open=False)
        yield Field("raw reply", step.reply)

    def children() -> Nodes:
        if step.kind == "prompt" or step.model or step.usage or step.attempts or step.waited_ms:
            yield from exchange()
        yield Field("", "no result", "dim") if step.result is None else Field("result", step.result)

    summary = styled(preview(step.result, 120), "dim") if step.result is not None else ()
    return Section(step.name, head, step, children=children, summary=summary, open=open)
