"""Chooses the next output for a person to label, and saves and undoes their answers."""

from random import Random
from typing import Any, NamedTuple

from evaltui.analysis.calibration import BY_HAND, JUDGE_FAIL, JUDGE_PASS, OutputId, population_of
from evaltui.analysis.labelled_outputs import item_digest
from evaltui.labels.files import written_file
from evaltui.labels.reloading import reload_labels
from evaltui.labels.writing import append_row, label_row, labeller
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.records import ItemResult, Label, LabelledOutput
from evaltui.results.suite_state import SuiteState


class Answered(NamedTuple):
    """An output that the person has dealt with. `label` is None if it was skipped."""

    item: ItemResult
    label: Label | None
    rows: list[dict[str, Any]]  # that were written for it


class Labelling:
    """Draws outputs to label, from the judge's passes and fails with equal chance, so the order hides its verdicts."""

    def __init__(self, suite: SuiteState, info: ScorerInfo, random: Random | None = None) -> None:
        self.suite, self.info = suite, info
        self.answered: list[Answered] = []
        self._random = random or Random()
        self._population = population = population_of(suite, info)
        self._left = {
            passed: [key for key, verdict in population.verdicts.items() if verdict == passed]
            for passed in (True, False)
        }
        for side in self._left.values():
            self._random.shuffle(side)
        self._tools_seen = any(span.kind == "tool" for item in suite.finished_items() for span in item.spans)
        self._taken_back: list[ItemResult] = []
        self._drawn_again: list[dict[str, Any]] = []  # rows for drawn outputs that had a label already
        self._by_hand: ItemResult | None = None
        self.current: ItemResult | None = None

    def begin(self, item: ItemResult | None = None) -> None:
        """Show the first output: `item`, which the person picked, or else a drawn one."""
        reload_labels(self.suite)
        self._by_hand = item
        self.current = item or self._draw()

    def answer(self, acceptable: bool | None, note: str | None = None, *, go_on: bool = True) -> None:
        """Save the label of the current output, or skip it with None, and go on."""
        if (item := self.current) is None:
            return
        label = None if acceptable is None else Label(acceptable, labeller(), note)
        self.answered.append(Answered(item, label, [] if label is None else [self._save(item, label)]))
        self.current = None
        reload_labels(self.suite)
        if go_on:
            self.current = self._taken_back.pop() if self._taken_back else self._draw()

    def annotate_last(self, note: str) -> None:
        item, label, rows = self.answered[-1]
        if label is not None:
            label = Label(label.acceptable, label.by, note or None)
            self.answered[-1] = Answered(item, label, [*rows, self._save(item, label)])
            reload_labels(self.suite)

    def undo(self) -> None:
        """Take the last answer back, and show its output again."""
        if not self.answered:
            return
        for row in self.answered[-1].rows:
            append_row(written_file(self.suite.plan), {"undone": True, **row})
        self._taken_back += [self.current] if self.current else []
        self.current = self.answered.pop().item
        reload_labels(self.suite)

    def _save(self, item: ItemResult, label: Label) -> dict[str, Any]:
        row = self._row(item, label)
        self._write(row)
        return row

    def _draw(self) -> ItemResult | None:
        outputs = self.suite.ending.labelled if self.suite.ending else ()
        labelled: dict[OutputId, LabelledOutput] = {
            (output.case, output.digest): output for output in outputs if output.scorer == self.info.id
        }
        while sides := [side for side in self._left.values() if side]:
            key = self._random.choice(sides).pop()
            item = self._population.items[key]
            if (output := labelled.get(key)) is None:
                return item
            # Passing over what was picked by hand would leave the sample short of the very outputs that stood out.
            if all(draw != self._population.draw for _, draw in output.draws):
                row = self._row(item, output.labels[0])
                del row["at"]  # it records the draw, and is no label of its own
                self._drawn_again.append(row)
        if any(answered.rows for answered in self.answered):
            self._write()
            reload_labels(self.suite)
        return None

    def _write(self, *rows: dict[str, Any]) -> None:
        """Save rows, after those of the outputs drawn on the way, so that looking without answering changes nothing."""
        while self._drawn_again:
            append_row(written_file(self.suite.plan), self._drawn_again[-1])
            self._drawn_again.pop()
        for row in rows:
            append_row(written_file(self.suite.plan), row)

    def _row(self, item: ItemResult, label: Label) -> dict[str, Any]:
        chosen, draw = BY_HAND, None
        if item is not self._by_hand:
            passed = self._population.verdicts[item.id, item_digest(item)]
            chosen, draw = JUDGE_PASS if passed else JUDGE_FAIL, self._population.draw
        return label_row(item, self.info.id, label, chosen, draw, tools_seen=self._tools_seen)
