"""The words and figures that the dashboard and the reports share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from evaltui.analysis.exit_code import exit_code
from evaltui.analysis.pricing import cost
from evaltui.core.text import one_line, plural
from evaltui.core.values import to_text
from evaltui.presentation.styled import Style
from evaltui.results.plan_records import Bounds, ScorerInfo
from evaltui.results.records import ItemResult, JudgeCalls, PreferenceCounts, ScorerResult, StepResult, Usage
from evaltui.results.report_records import Estimate
from evaltui.results.run_state import ExitCode, RunState
from evaltui.results.suite_state import SuiteState
from evaltui.results.tally import Tally

if TYPE_CHECKING:
    from evaltui.analysis.comparison import RunComparison

OutcomeLabel = Literal[
    "PASSED", "SCORED", "FAILED", "INCOMPLETE", "INTERRUPTED", "PARTIAL", "STALE", "NO VERDICT", "NOTHING RAN"
]


class RunOutcome(NamedTuple):
    label: OutcomeLabel
    style: Style
    reasons: list[str]


def run_outcome(state: RunState, comparison: RunComparison | None = None, *, brief: bool = False) -> RunOutcome:
    """A name for the state's verdict and exit code, with reasons. `brief` leaves out the warning that CI logs need."""
    reasons, selection = state.reasons(), state.info.selection
    code = exit_code(state, comparison)
    enforced = comparison is not None and comparison.enforced
    regressed = comparison is not None and enforced and comparison.regressed
    if comparison is not None:
        changes = comparison.reasons(with_gates=False)
        reasons = changes + reasons if regressed and state.verdict != "failed" else reasons + changes
        reasons += _unpaired_notes(comparison)
    scope = [f'only items that match -k "{selection.filter}"'] if selection.filter else []
    scope += [f"only a sample of each suite (--sample {selection.sample})"] if selection.sample else []
    scope += ["stored outputs (--rescore)"] if state.info.rescored else []
    if code is ExitCode.INTERRUPTED:
        return RunOutcome("INTERRUPTED", "warn", reasons or ["stopped before the end"])
    if unknown := state.unknown_variants:
        if all(suite.loaded for suite in state.suites):
            problem = f"--variant {listing(unknown, 3, '; ')} selects nothing. `evaltui --dry-run` lists the variants"
            return RunOutcome("NOTHING RAN" if state.is_empty else "INCOMPLETE", "bad", [problem, *reasons, *scope])
    elif selection.variants:
        scope.append(f"only --variant {listing(selection.variants, 3, '; ')}")
    others = len(state.suites) - len(state.counted)
    scope += [f"not counting {plural(others, 'other variant')}"] if others else []
    if state.is_empty:
        cause = "no suite has any cases" if state.suites else "no suite was found"
        return RunOutcome(
            "NOTHING RAN", "bad", [f'no item matches -k "{selection.filter}"' if selection.filter else cause]
        )
    if selection.shard:
        scope.append("shard {}/{}: `evaltui merge` gives the run's verdict".format(*selection.shard))
    if stale := [suite.name for suite in state.suites if suite.stale]:
        return RunOutcome("STALE", "warn", [f"files have changed since {listing(stale, 3)} ran"])
    if state.verdict == "failed" or regressed:
        return RunOutcome("FAILED", "bad", reasons + scope)
    if not state.complete or code in (ExitCode.INCOMPLETE, ExitCode.USAGE):
        return RunOutcome("INCOMPLETE", "bad", (reasons or ["still running"]) + scope)
    if state.verdict == "scored":
        if code is ExitCode.FAILED:
            return RunOutcome("SCORED", "bad", ["--strict fails a missed threshold", *reasons, *scope])
        warning = [] if brief else ["warning: a threshold was missed"]
        return RunOutcome("SCORED", "warn", [*warning, *reasons, *scope])
    if selection.shard:
        return RunOutcome("PARTIAL", "note", ["no gate missed", *reasons, *scope])
    if state.verdict == "passed":
        return RunOutcome("PASSED", "good", ["every gate and threshold held", *reasons, *scope])
    return RunOutcome("NO VERDICT", "note", ["scores are tracked only, with no gate or threshold", *reasons, *scope])


def fails_as_a_whole(state: RunState, comparison: RunComparison | None) -> bool:
    """Whether the run fails for a cause that no suite's verdict or regression shows."""
    not_compared = state.exit_code() is ExitCode.OK and exit_code(state, comparison) > ExitCode.FAILED
    return state.info.interrupted or state.is_empty or not_compared or bool(state.unknown_variants)


def _unpaired_notes(comparison: RunComparison) -> list[str]:
    """Names what only one of the two runs has, so that the last line never implies that it was compared."""
    if not comparison.has_pairs:
        return ["no score could be compared with the baseline"]
    new = comparison.new_suites + [key for suite in comparison.suites for key in suite.new_scorers]
    removed = comparison.removed_suites + [key for suite in comparison.suites for key in suite.removed_scorers]
    sides = {"new, so not compared": new, "only in the baseline": removed}
    return [f"{label}: {listing(names, 3)}" for label, names in sides.items() if names]


def shown_suites(state: RunState) -> list[SuiteState]:
    """The run's suites, without those that -k left empty."""
    return [suite for suite in state.suites if suite.items or suite.error or not state.info.selection.filter]


def suite_outcome(suite: SuiteState) -> tuple[str, Style]:
    if not suite.loaded:
        return "did not load", "bad"
    if suite.verdict == "failed":
        return "failed", "bad"
    if not suite.complete:
        return "running" if suite.running else "incomplete", "bad"
    if suite.verdict is not None:
        return suite.verdict, "good" if suite.verdict == "passed" else "warn"
    return "partial" if suite.is_shard else "tracked only", "note"


def listing(names: Sequence[str], limit: int = 8, separator: str = ", ", width: int = 60) -> str:
    shown = separator.join(one_line(name, width) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown}{separator}and {len(names) - limit:,} more"


def duration(milliseconds: float) -> str:
    if milliseconds < 999.5:
        return f"{milliseconds:.1f} ms" if milliseconds < 10 else f"{milliseconds:.0f} ms"
    if milliseconds < 59_950:
        return f"{milliseconds / 1000:.1f} s"
    return "{} min {} s".format(*divmod(round(milliseconds / 1000), 60))


def score_text(score: float, info: ScorerInfo) -> str:
    """A score with two decimals, or more where rounding would take it across a bound."""
    bounds, digits = info.bounds, 2
    while bounds is not None and digits < 10 and bounds.hold(round(score, digits)) != bounds.hold(score):
        digits += 1
    return f"{score:.{digits}f}"


def result_text(result: ScorerResult, info: ScorerInfo) -> str:
    """A result's score, or the word for why it has none."""
    if result.score is not None:
        return score_text(result.score, info)
    skip = result.not_scorable
    return "error" if skip is None else "no evidence" if skip.lacks_evidence else "not scorable"


def result_reason(result: ScorerResult) -> str | None:
    """A result's error, or else why it has no score, or else the scorer's reason."""
    return result.error or (result.not_scorable.reason if result.not_scorable else result.reason)


def answer_text(item: ItemResult) -> str:
    """The final answer, or the whole output where it has none."""
    return item.answer or to_text(item.output)


def role_text(info: ScorerInfo, *, brief: bool = False) -> str:
    """A scorer's role and bounds, such as "gate", "gate ≤ 0.20", "mean ≥ 0.70" or "tracked"."""
    bounds = info.bounds
    if bounds is None or (info.role == "gate" and bounds.min == info.scale):
        return info.role
    prefix = "gate " if info.role == "gate" else "" if brief else "mean "
    return prefix + bounds_text(
        bounds, info.by, lambda end: f"{end:.2f}" if end == round(end, 2) else f"{end:g}", brief
    )


def bounds_text(bounds: Bounds, by: str | None, number_text: Callable[[float], str], brief: bool) -> str:
    """Write bounds, such as "≥ 0.70 in each topic", or in `brief` "≥ 0.70 by topic"."""
    low, high = number_text(bounds.min or 0), number_text(bounds.max or 0)
    limits = f"≥ {low}" if bounds.max is None else f"≤ {high}" if bounds.min is None else f"{low} to {high}"
    return limits if by is None else f"{limits} {'by' if brief else 'in each'} {one_line(by, 24)}"


def scorer_mark(suite: SuiteState, tally: Tally) -> tuple[str, Style]:
    role = tally.info.role
    if role == "tracked" or (suite.is_shard and (role == "threshold" or not tally.scored)):
        return "·", "dim"
    if tally.held is False:
        return ("✗", "bad") if role == "gate" else ("◐", "warn")
    covered = tally.scored + tally.skipped >= applies_to(suite, tally.info)
    doubtful = tally.held is None or _needs_evidence(suite, tally) or not (covered or suite.complete)
    return ("?", "warn") if doubtful else ("✓", "good")


def _needs_evidence(suite: SuiteState, tally: Tally) -> bool:
    return bool(tally.missing_evidence) and (tally.info.role == "gate" or not suite.coverage().within_max_errors)


def applies_to(suite: SuiteState, info: ScorerInfo) -> int:
    return len(suite.items) if info.items is None else info.items


def mean_text(tally: Tally) -> str:
    return "-" if tally.mean is None else score_text(tally.mean, tally.info)


def interval_text(info: ScorerInfo, estimate: Estimate) -> str:
    """The 95% interval of a mean. Empty for a gate, which is decided item by item."""
    return "" if estimate.interval is None or info.role == "gate" else "[{:.2f}, {:.2f}]".format(*estimate.interval)


def coverage_text(suite: SuiteState, tally: Tally) -> str:
    return f"{tally.scored:,} of {applies_to(suite, tally.info):,}"


def calls_text(calls: JudgeCalls) -> str:
    return f"{calls.live:,} live, {calls.cached:,} cached" if calls.live or calls.cached else "0"


def judge_text(suite: SuiteState, info: ScorerInfo) -> str:
    return calls_text(suite.judge_calls(info.id)) + (" (scripted)" if info.scripted else "")


def preferences_text(counts: PreferenceCounts | None) -> str:
    if counts is None:
        return ""
    text = f"{counts.wins:,} won, {counts.ties:,} tied ({plural(counts.flips, 'flip')}), {counts.losses:,} lost"
    picks = counts.first_picks + counts.second_picks
    return f"{text}, first position picked {counts.first_picks / picks:.0%}" if picks else text


def scorer_notes(tally: Tally, estimate: Estimate, *, brief: bool = False) -> list[str]:
    """Remarks on a scorer's results. `brief` keeps those that bear on how far its mean can be trusted."""
    info, chosen_skips = tally.info, tally.skipped - tally.missing_evidence
    interval = f" {interval_text(info, estimate)}" if brief else ""
    cure = f" (about {plural(estimate.more_cases, 'more case')} would settle it)" if estimate.more_cases else ""
    notes = {
        f"missed on {tally.misses:,}": info.role == "gate" and tally.misses and not brief,
        f"too close to call{interval}{cure}": estimate.too_close,
        preferences_text(tally.preferences): tally.preferences and tally.scored,
        plural(tally.errors, "error"): tally.errors,
        f"{tally.missing_evidence:,} without evidence": tally.missing_evidence,
        f"{chosen_skips:,} not scorable": chosen_skips and not brief,
        f"{tally.compared_with_question:,} compared with the question": tally.compared_with_question,
        f"{len(estimate.unstable_items):,} unstable": estimate.unstable_items,
        "used the network, so it may have uncounted costs": tally.used_network,
        "lower is better": not info.higher_is_better and info.bounds is None and not brief,
        f"out of {info.scale:g}": info.scale != 1,
    }
    return [note for note, applies in notes.items() if applies]


def dollars_text(dollars: float) -> str:
    if dollars == 0:
        return "$0"
    return "under $0.0001" if dollars < 0.0001 else f"${dollars:,.{2 if dollars >= 1 else 4}f}"


def usage_text(record: ItemResult | StepResult) -> str:
    """The tokens of a target call or a step, and how long it waited. Empty if there is neither."""
    waited = f"waited {duration(record.waited_ms)}" if record.waited_ms else ""
    if isinstance(record, ItemResult) and record.spans:  # a replayed call is in no `usage`
        usages = [span.usage for span in record.spans if span.usage] or list(record.usage)
    else:
        usages = list(record.usage)
    dollars = cost(usages) if isinstance(record, StepResult) else record.cost
    return joined([tokens_text(usages) if usages else "", dollars_text(dollars) if dollars else "", waited])


def tokens_text(usages: Sequence[Usage]) -> str:
    read, written = sum(usage.input_tokens for usage in usages), sum(usage.output_tokens for usage in usages)
    cached = sum(usage.cached_input_tokens for usage in usages)
    text = f"{read:,} tokens in{f' ({cached:,} cached)' if cached else ''}, {written:,} out"
    return text + (" (scripted)" if any(usage.scripted for usage in usages) else "")


def totals_text(state: RunState) -> str:
    return joined(
        [
            plural(len(state.suites), "suite"),
            plural(sum(len(suite.items) for suite in state.suites), "item"),
            f"judge {calls_text(state.judge_calls())}",
            duration(state.info.duration_ms) if state.info.duration_ms else None,
        ]
    )


def size_text(suite: SuiteState) -> str:
    plan = suite.plan
    text = plural(len(suite.items), "item")
    if len(plan.case_ids) < plan.total_cases:
        text += f" ({len(plan.case_ids):,} of {plural(plan.total_cases, 'case')})"
    return text + (f", {plan.repeat} trials a case" if plan.repeat > 1 else "")


def item_name(suite: SuiteState, item: ItemResult) -> str:
    return trial_name(suite, item.id, item.trial)


def trial_name(suite: SuiteState, case_id: str, trial: int) -> str:
    return one_line(case_id, 200) + (f" (trial {trial + 1})" if suite.plan.repeat > 1 else "")


def place(file: str | None, line: int | None) -> str:
    return f"{file}:{line}" if file and line else file or ""


def joined(parts: Iterable[str | None]) -> str:
    return " · ".join(filter(None, parts))
