"""Picks the labelled outputs on which a scorer and people disagree, and says in words what each made of them."""

from typing import NamedTuple

from evaltui.analysis.calibration import JudgedOutput, calibrations, pairs_of
from evaltui.analysis.labelled_outputs import is_conflict
from evaltui.presentation.formatting import result_reason
from evaltui.presentation.styled import Cell
from evaltui.results.records import Label, LabelledOutput
from evaltui.results.suite_state import SuiteState


class RubricChange(NamedTuple):
    """The labelled outputs whose verdict has come to agree with people since an earlier run, or has ceased to."""

    fixed: list[JudgedOutput]
    broken: list[JudgedOutput]


def disagreements(suite: SuiteState, scorer_id: str) -> list[JudgedOutput]:
    """List the disagreements, wrongly passed ones first. Held-out ones are hidden, so no rubric is fitted to them."""
    pairs = (pair for pair in pairs_of(suite, scorer_id) if pair.counts and not pair.agrees and not pair.held_out)
    return sorted(pairs, key=lambda pair: bool(pair.people))


def conflicts(suite: SuiteState, scorer_id: str) -> list[JudgedOutput]:
    return [pair for pair in pairs_of(suite, scorer_id) if is_conflict(pair.output)]


def rubric_change(before: SuiteState | None, after: SuiteState, scorer_id: str) -> RubricChange:
    """Compare today's labels with the verdicts of both runs, so that a changed label is not taken for a fix."""
    earlier = pairs_of(before, scorer_id) if before else []
    if before is not None and not earlier and len(calibrations(before)) == 1 == len(calibrations(after)):
        earlier = pairs_of(before, next(iter(calibrations(before))))  # its id was made from the old criterion
    verdicts = {(pair.output.case, pair.output.digest): pair.judge for pair in earlier}
    change = RubricChange([], [])
    for pair in pairs_of(after, scorer_id):
        key = pair.output.case, pair.output.digest
        if pair.counts and key in verdicts and (verdicts[key] == pair.people) != pair.agrees:
            (change.fixed if pair.agrees else change.broken).append(pair)
    return change


def change_text(change: RubricChange) -> str:
    def counts(held_out: bool) -> str:
        fixed, broken = (sum(pair.held_out == held_out for pair in pairs) for pairs in change)
        return f"fixed {fixed:,} and broke {broken:,}"

    return f"The last edit {counts(False)}; held out, it {counts(True)}." if any(change) else ""


def verdict_text(pair: JudgedOutput) -> Cell:
    if pair.judge is None:
        return "no verdict", "bad"
    if pair.agrees:
        return "rightly passed" if pair.judge else "rightly failed", "good"
    return ("wrongly passed", "bad") if pair.judge else ("wrongly failed", "warn")


def reason_text(output: LabelledOutput) -> str:
    """The judge's reason, or why it gave no verdict."""
    if (result := output.result) is None:
        return "it was not scored"
    return result_reason(result) or "(no reason)"


def label_text(label: Label) -> str:
    by, note = f", says {label.by}" if label.by else "", f": {label.note}" if label.note else ""
    return f"{'good' if label.acceptable else 'bad'}{by}{note}"


def output_texts(output: LabelledOutput) -> dict[str, str]:
    """What a report lists of a labelled output, under the name of each part."""
    people = "; ".join(map(label_text, output.labels))
    return {"input": output.input, "output": output.output, "people": people, "judge": reason_text(output)}
