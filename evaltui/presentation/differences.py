"""What differs between two runs of a suite, or two suites: the cases, and the tree of one."""

from typing import NamedTuple

from evaltui.analysis.comparison import SuiteComparison, compare_suites
from evaltui.analysis.item_changes import ItemFinder, differs, paired_items, shown_output
from evaltui.analysis.prompt_changes import item_prompt_changes
from evaltui.analysis.score_changes import baseline_keys
from evaltui.core.text import one_line
from evaltui.core.values import to_text
from evaltui.presentation import changes, formatting, marks
from evaltui.presentation.inputs import shown_input
from evaltui.presentation.spans import spans_of
from evaltui.presentation.styled import GAP, Line, StyledText
from evaltui.presentation.trace import scorer_key
from evaltui.presentation.tree import ChangedField, Field, Node, Nodes, Section, place_of
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.records import ItemResult, ScorerResult
from evaltui.results.suite_state import SuiteState

SUMMARY = ""  # the id of the first entry, which is no case: it tells of the eval itself and the agent's prompt
KINDS: dict[str, StyledText] = {
    "worse": ("▼", "bad"),
    "better": ("▲", "good"),
    "changed": ("~", "note"),
    "new": ("+", "good"),
    "removed": ("−", "dim"),
}


class CaseChange(NamedTuple):
    kind: str
    id: str
    summary: str


class Differences(NamedTuple):
    comparison: SuiteComparison
    entries: list[CaseChange]
    rows: dict[str, int]  # of each case in `entries`
    before: ItemFinder
    after: ItemFinder


def find_differences(before: SuiteState, after: SuiteState) -> Differences:
    comparison, old = compare_suites(before, after), ItemFinder(before)
    found = {SUMMARY: entry} if (entry := _summary_entry(comparison)) else {}
    for change in (*comparison.regressions, *comparison.improvements):
        found[change.id] = CaseChange(change.direction, change.id, changes.item_text(change))
    for was, now in paired_items(before, after):
        if now.id not in found and (what := _what_differs(was, now)):
            found[now.id] = CaseChange("changed", now.id, what)
    found |= {case_id: CaseChange("new", case_id, "new case") for case_id in comparison.new_items}
    found |= {case_id: CaseChange("removed", case_id, "removed") for case_id in comparison.removed_items}
    return Differences(
        comparison, list(found.values()), {key: n for n, key in enumerate(found)}, old, ItemFinder(after)
    )


def _summary_entry(comparison: SuiteComparison) -> CaseChange | None:
    what = ["the eval itself"] * comparison.eval_changed + ["the prompt"] * bool(comparison.prompt_changes)
    return CaseChange("changed", SUMMARY, f"{' and '.join(what)} changed") if what else None


def _what_differs(was: ItemResult, now: ItemResult) -> str | None:
    if differs(was, now):
        return "output changed" if shown_output(was) != shown_output(now) else "scored differently"
    if was.ground_truth != now.ground_truth:
        return "ground truth changed"
    return "prompt changed" if now.spans and any(item_prompt_changes(was, now)) else None


def _summary_nodes(comparison: SuiteComparison) -> Nodes:
    yield from (Field("eval", line, "warn") for line in changes.eval_change_lines(comparison))
    for change in comparison.prompt_changes:
        yield Field("", changes.prompt_change_title(change), "note")
        yield ChangedField(change.part, change.before, change.after)


def case_nodes(found: Differences, case_id: str) -> Nodes:
    if case_id == SUMMARY:
        yield from _summary_nodes(found.comparison)
        return
    suite = found.after.suite
    pairs = [
        (found.before.item(case_id, trial), found.after.item(case_id, trial)) for trial in range(suite.plan.repeat)
    ]
    if len(pairs) == 1:
        yield from _pair_nodes(found, *pairs[0])
        return
    for trial, (was, now) in enumerate(pairs, 1):
        nodes = list(_pair_nodes(found, was, now))
        changed = now is None or differs(was, now)
        head = [(f"trial {trial}", "bold"), ("" if changed else "  unchanged", "dim")]
        yield Section(f"trial {trial}", head, children=nodes.copy, open=changed)


def _pair_nodes(found: Differences, was: ItemResult | None, now: ItemResult | None) -> Nodes:
    def compared(label: str, old: object, new: object) -> Node:
        return Field(label, new, open=False) if old == new else ChangedField(label, old, new)

    if was is None or now is None:
        if (only := was or now) is not None:
            yield from (Field("input ", shown_input(only), open=False), Field("output", shown_output(only), open=False))
            yield Field("error", only.error, "error")
            for key, result in only.results.items():
                yield Field(key, _explained(result, f"{result.score:.2f}" if result.score is not None else ""))
        return
    yield compared("input ", was.input, now.input)
    yield compared("output", shown_output(was), shown_output(now))
    if was.ground_truth != now.ground_truth:
        yield compared("ground truth", was.ground_truth, now.ground_truth)
    for change in item_prompt_changes(was, now):
        yield ChangedField("tools offered" if change.part == "tools" else change.part, change.before, change.after)
    if _tools(was) != _tools(now):
        yield compared("tools ", _tools(was), _tools(now))
    yield from (Field("error before", was.error, "error"), Field("error now", now.error, "error"))
    suite = found.after.suite
    old_ids = baseline_keys(found.before.suite, suite)
    results = [
        (info, was.results.get(old_ids.get(info.id, info.id)), now.results.get(info.id)) for info in suite.plan.scorers
    ]
    yield from sorted(
        (_scorer(info, old, new) for info, old, new in results if old or new), key=lambda node: not node.open
    )


def _tools(item: ItemResult) -> str:
    return ", ".join(f"{span.name}({to_text(span.input)})" for span in spans_of(item) if span.kind == "tool") or "none"


def _explained(result: ScorerResult, score: str = "") -> str:
    skip = result.not_scorable
    return formatting.joined([score, result.error, skip.reason if skip else result.reason]) or "no reason given"


def _scorer(info: ScorerInfo, was: ScorerResult | None, now: ScorerResult | None) -> Section:
    def outcome(result: ScorerResult | None) -> str:
        return "none" if result is None else formatting.result_text(result, info)

    changed = was is None or now is None or (was.score, was.error) != (now.score, now.error)
    scores: Line = [(outcome(now), "dim")]
    if changed:
        glyph, style = marks.change_arrow(info, was, now)
        scores = [(f"{outcome(was)} → ", "dim"), (f"{outcome(now)} {glyph}", f"{style or 'warn'} bold")]
    reasons = [Field(label, _explained(result)) for label, result in (("before", was), ("now   ", now)) if result]
    head = [(one_line(info.id, 60), "bold" if changed else ""), GAP, *scores]
    value = "\n".join(node.value for node in reasons)
    return Section(scorer_key(info.id), head, value, children=reasons.copy, open=changed, place=place_of(info))
