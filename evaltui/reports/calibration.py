"""The text of `evaltui calibrate`: each scorer's agreement with people, and a ranking of judge models."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from evaltui.analysis.calibration import JudgedOutput, calibrations, pairs_of
from evaltui.analysis.pricing import cost, priced
from evaltui.analysis.statistics import sign_flip_p
from evaltui.core.text import one_line, plural
from evaltui.labels.files import shared_name
from evaltui.presentation import calibration, formatting, judged_outputs
from evaltui.reports.printer import Printable, Printer
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.records import StepResult, Usage
from evaltui.results.report_records import Calibration
from evaltui.results.suite_state import SuiteState

_MAX_LISTED = 10
_CHARACTERS_PER_TOKEN = 4
_LEVEL = 0.05  # of the one-sided test that a model is worse than the best


class _Candidate(NamedTuple):
    model: str
    found: Calibration
    pairs: list[JudgedOutput]
    dollars: float | None  # for a thousand outputs
    is_estimate: bool


def print_calibration(out: Printer, suite: SuiteState, info: ScorerInfo) -> None:
    found = calibrations(suite).get(info.id)
    _print_heading(out, suite, info, *info.models, f"judge {formatting.judge_text(suite, info)}")
    if found is None:
        out.wrapped("No labels. Press m in the dashboard, or name a table of them with Suite(labels=…).", indent=2)
        return
    out.table(calibration.matrix_rows(found), indent=2)
    out.line()
    out.table(calibration.figure_rows(found), indent=2)
    out.line()
    for remark in (*calibration.remarks(found), calibration.enough_text(found)):
        out.wrapped(remark, indent=2)
    _print_pairs(out, judged_outputs.disagreements(suite, info.id), are_conflicts=False)
    _print_pairs(out, judged_outputs.conflicts(suite, info.id), are_conflicts=True)
    if failed := next((pair for pair in pairs_of(suite, info.id) if pair.lacks_verdict), None):
        out.line()
        out.wrapped(("! error", "bad"), f" {one_line(judged_outputs.reason_text(failed.output), 400)}", indent=2)


def _print_heading(out: Printer, suite: SuiteState, info: ScorerInfo, *facts: str) -> None:
    name = shared_name(suite.plan)
    out.wrapped((f"{name} · {one_line(info.id)}", "bold"), "  ", (formatting.joined(facts), "dim"))


def _print_pairs(out: Printer, pairs: Sequence[JudgedOutput], *, are_conflicts: bool) -> None:
    noun, where = ("conflict", "between people") if are_conflicts else ("disagreement", "in the tuning part")
    if pairs:
        out.line()
        out.line((f"{plural(len(pairs), noun)} {where}", "bold"), indent=2)
    for pair in pairs[:_MAX_LISTED]:
        output = pair.output
        rows = judged_outputs.output_texts(output)
        if are_conflicts:
            del rows["judge"]  # the output may be held out
            out.wrapped((one_line(output.case), "bold"), indent=2)
        else:
            out.wrapped(judged_outputs.verdict_text(pair), "  ", (one_line(output.case), "bold"), indent=2)
        for name, text in rows.items():
            out.wrapped((f"{name:<8}", "dim"), one_line(text, 300), indent=4, hang=8)
    if len(pairs) > _MAX_LISTED:
        out.line((f"… and {len(pairs) - _MAX_LISTED:,} more, in the dashboard", "note"), indent=2)


def print_ranking(out: Printer, runs: Mapping[str, SuiteState], info: ScorerInfo) -> None:
    """Rank the judge models that `runs` names: by kappa, and among equals by cost."""
    candidates = [_candidate(model, suite, info.id) for model, suite in runs.items()]
    candidates.sort(
        key=lambda candidate: (candidate.found.kappa is None, -round(candidate.found.kappa or 0, 9), _price(candidate))
    )
    best = candidates[0]
    _print_heading(out, runs[best.model], info, plural(best.found.labels, "label"))
    header = ("judge", "kappa", "TPR", "TNR", "held-out kappa", "per 1,000 outputs", "")
    out.table([[(title, "dim") for title in header], *(_row(candidate, best) for candidate in candidates)], indent=2)
    if any(candidate.is_estimate for candidate in candidates):
        out.wrapped(
            ("~ Cached replies have no token counts, so these are estimated from their length.", "dim"), indent=2
        )
    close = [candidate for candidate in candidates if not candidate.found.errors and not _is_worse(candidate, best)]
    good = [
        candidate for candidate in close if candidate.found.kappa_interval and candidate.found.kappa_interval[0] > 0
    ]
    if not good:
        out.wrapped(("These labels show no judge to agree with people beyond chance.", "warn"), indent=2)
    elif (cheapest := min(good, key=_price)).dollars is not None:
        out.wrapped("The cheapest that these labels cannot tell from the best: ", (cheapest.model, "bold"), indent=2)


def _price(candidate: _Candidate) -> float:
    return float("inf") if candidate.dollars is None else candidate.dollars


def _row(candidate: _Candidate, best: _Candidate) -> list[Printable]:
    found, held_out = candidate.found, candidate.found.held_out
    price = (
        "unknown"
        if candidate.dollars is None
        else "~" * candidate.is_estimate + formatting.dollars_text(candidate.dollars)
    )
    errors = f"{found.errors:,} without a verdict" if found.errors else ""
    return [
        candidate.model,
        (calibration.figure_text(found.kappa, found.kappa_interval), "bold"),
        calibration.figure_text(found.tpr, found.tpr_interval),
        calibration.figure_text(found.tnr, found.tnr_interval),
        calibration.figure_text(held_out.kappa, held_out.kappa_interval),
        price,
        (formatting.joined(["worse than the best" if _is_worse(candidate, best) else "", errors]), "warn"),
    ]


def _is_worse(candidate: _Candidate, best: _Candidate) -> bool:
    """A sign test on the outputs that only one of the two gets right, among the good or among the bad ones too."""
    theirs = {pair.output.key: pair.agrees for pair in best.pairs if pair.counts}
    differences = [
        (pair.people, theirs[pair.output.key] - pair.agrees) for pair in candidate.pairs if pair.output.key in theirs
    ]
    parts = [
        [value for people, value in differences if people in kinds] for kinds in ((True, False), (True,), (False,))
    ]
    return any(sum(part) > 0 and sign_flip_p(part) <= _LEVEL / len(parts) for part in parts)


def _candidate(model: str, suite: SuiteState, scorer_id: str) -> _Candidate:
    pairs = pairs_of(suite, scorer_id)
    results = [pair.output.result for pair in pairs if pair.output.result and pair.judge is not None]
    steps = [step for result in results for step in result.steps if step.usage or step.judge_calls.cached]
    dollars = cost(usage for step in steps for usage in step.usage or [_estimated_usage(step)])
    per_thousand = None if dollars is None or not steps else dollars / len(results) * 1000
    is_estimate = per_thousand is not None and not all(step.usage for step in steps)
    return _Candidate(model, calibrations(suite)[scorer_id], pairs, per_thousand, is_estimate)


def _estimated_usage(step: StepResult) -> Usage:
    read, written = len(step.instructions or "") + len(step.prompt or ""), len(step.reply or "")
    return priced(Usage(step.model or "", read // _CHARACTERS_PER_TOKEN, written // _CHARACTERS_PER_TOKEN))
