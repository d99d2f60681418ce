"""Groups the rows of a suite's label files by output, and finds the scorer and the case of each."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from evaltui.analysis.calibration import RANDOM
from evaltui.analysis.labelled_outputs import fingerprint
from evaltui.core.errors import SuiteError
from evaltui.core.text import did_you_mean, one_line
from evaltui.core.values import to_data, to_text
from evaltui.labels.files import files_to_read
from evaltui.labels.rows import LabelRow, given_input, read_label_rows
from evaltui.results.plan_records import ScorerInfo, SuitePlan
from evaltui.results.records import ItemResult, Label, LabelledOutput

CASE_FACTS = ("ground_truth", "context", "expected_trajectory", "request_context")


class OutputRows(NamedTuple):
    output: LabelledOutput
    row: LabelRow  # one of those that hold the output


def read_labels(plan: SuitePlan, cases: Iterable[ItemResult]) -> list[OutputRows]:
    """Read the suite's labels. `cases` is consulted only for rows that name no case. Raises `SuiteError`."""
    return group_rows([row for path in files_to_read(plan) for row in read_label_rows(Path(path))], plan, cases)


def group_rows(rows: Sequence[LabelRow], plan: SuitePlan, cases: Iterable[ItemResult]) -> list[OutputRows]:
    undone = {(row.digest, row.label.by, row.at) for row in rows if row.undone}
    rows = [row for row in rows if (row.digest, row.label.by, row.at) not in undone]
    by_input = defaultdict[str, list[ItemResult]](list)
    for case in cases if any(row.case_id is None for row in rows) else ():
        by_input[fingerprint(to_text(case.input).strip())].append(case)
    scorers = [info for info in plan.scorers if info.turn is None]
    groups = defaultdict[tuple[str, str, str], list[LabelRow]](list)
    for row in rows:
        groups[_scorer_of(row, scorers), row.case_id or _case_of(row, by_input), row.digest].append(row)
    outputs = []
    for key, group in groups.items():
        drawn = [row for row in group if row.draw or row.chosen == RANDOM]
        draws = tuple(dict.fromkeys((row.chosen or "", row.draw) for row in drawn))
        fullest = max(group, key=lambda row: row.recorded is not None)
        texts = to_text(given_input(fullest.case)), fullest.answer
        outputs.append(OutputRows(LabelledOutput(*key, *texts, _current_labels(group), draws), fullest))
    return [rows for rows in outputs if rows.output.labels]


def _current_labels(rows: list[LabelRow]) -> tuple[Label, ...]:
    """Each person's latest label, whatever order a merge left the rows in. Rows without a time all stand."""
    latest = {row.label.by: row.label for row in sorted(rows, key=lambda row: row.at or "") if row.at}
    undated = [row.label for row in rows if not row.at and row.draw is None]  # the others only record a draw
    return tuple(dict.fromkeys([*(label for label in undated if label.by not in latest), *latest.values()]))


def _scorer_of(row: LabelRow, scorers: Collection[ScorerInfo]) -> str:
    ids = [info.id for info in scorers]
    if row.scorer in ids:
        return row.scorer
    if row.scorer is None:
        candidates = [info.id for info in scorers if info.judge_steps] or ids
    else:  # an id such as "judge(Is polite)" is made from the criterion, and changes as that is tuned
        kind, bracket, _ = row.scorer.partition("(")
        judges = [info.id for info in scorers if info.judge_steps]
        candidates = judges if bracket and len(judges) == 1 and judges[0].startswith(f"{kind}(") else []
    if len(candidates) == 1:
        return candidates[0]
    listed = one_line(", ".join(f'"{key}"' for key in candidates or ids), 300)
    if row.scorer is None:
        raise SuiteError(f'this label names no scorer, and could be for {listed}. Add "scorer".', row.case.where)
    hint = did_you_mean(row.scorer, ids) or f" It has {listed}."
    raise SuiteError(
        f'this label is for "{one_line(row.scorer)}", which is no scorer of the suite.{hint} '
        "Give that scorer this id= again, or change or delete its labels.",
        row.case.where,
    )


def _case_of(row: LabelRow, by_input: dict[str, list[ItemResult]]) -> str:
    """The id of the suite's case with this input and these facts, or else an id made from them."""
    asked = fingerprint(to_text(given_input(row.case)).strip())
    facts = {name: to_data(value) for name in CASE_FACTS if (value := getattr(row.case, name)) is not None}
    fitting = [case.id for case in by_input.get(asked, ()) if all(getattr(case, name) == facts[name] for name in facts)]
    if row.case.id in fitting:
        return row.case.id
    return fitting[0] if fitting else f"labelled-{fingerprint([asked, facts])[:8]}"
