"""Works out, from a suite's labelled outputs, how far each scorer agrees with people."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from msgspec.structs import astuple, replace

from evaltui.analysis.agreement import Sample, Stratum, agreement, corrected_rate, figures, is_weighted, weighted_cells
from evaltui.analysis.labelled_outputs import (
    fingerprint,
    is_conflict,
    is_held_out,
    item_digest,
    judge_passes,
    people_pass,
    with_results_of_items,
)
from evaltui.core.text import plural
from evaltui.results.plan_records import MetricInfo, ScorerInfo
from evaltui.results.records import ComputedMetric, Draw, ItemResult, LabelledOutput, SuiteEnd
from evaltui.results.report_records import Agreement, Calibration, CorrectedRate
from evaltui.results.suite_state import SuiteState

JUDGE_PASS, JUDGE_FAIL, RANDOM, BY_HAND = "judge_pass", "judge_fail", "random", "by_hand"  # values of `chosen`

OutputId = tuple[str, str]  # a case's id, and the digest of an output


class JudgedOutput(NamedTuple):
    """People's label and the scorer's verdict on one output. Either is None where there is none."""

    output: LabelledOutput
    people: bool | None
    judge: bool | None

    @property
    def does_not_apply(self) -> bool:
        skip = self.output.result.not_scorable if self.output.result else None
        return skip is not None and not skip.lacks_evidence

    @property
    def counts(self) -> bool:
        return self.people is not None and not self.does_not_apply

    @property
    def lacks_verdict(self) -> bool:
        return self.counts and self.judge is None

    @property
    def agrees(self) -> bool:
        """Whether the verdict matches the label. A missing one never does, or failing on hard outputs would pay."""
        return self.judge == self.people

    @property
    def cell(self) -> int:
        """The index of the pair's cell among TP, FN, FP and TN."""
        return int(not self.agrees) if self.people else 2 + self.agrees

    @property
    def held_out(self) -> bool:
        return is_held_out(self.output.case)


class Population:
    """The different outputs that one scorer scored in a run, which labels can be drawn from."""

    def __init__(self, suite: SuiteState, info: ScorerInfo) -> None:
        self.items: dict[OutputId, ItemResult] = {}
        self.verdicts: dict[OutputId, bool] = {}
        self.repeats = Counter[OutputId]()  # trials of a case may give the same output
        for item in suite.finished_items():
            if (verdict := judge_passes(info, item.results.get(info.id))) is not None:
                key = item.id, item_digest(item)
                self.items.setdefault(key, item)
                self.verdicts.setdefault(key, verdict)
                self.repeats[key] += 1
        passes = sum(count for key, count in self.repeats.items() if self.verdicts[key])
        outputs, verdicts = (fingerprint(sorted(table.items())) for table in (self.repeats, self.verdicts))
        self.draw = Draw(outputs, verdicts, passes, self.repeats.total() - passes)


class _Calibrated(NamedTuple):
    ending: SuiteEnd
    pairs: dict[str, list[JudgedOutput]]
    calibrations: dict[str, Calibration]


_calibrated: WeakKeyDictionary[SuiteState, _Calibrated] = WeakKeyDictionary()  # displays ask at every frame
_populations: WeakKeyDictionary[SuiteState, dict[str, Population]] = WeakKeyDictionary()


def population_of(suite: SuiteState, info: ScorerInfo) -> Population:
    """Return a scorer's outputs in a suite that has ended. They are kept, since hashing them all is slow."""
    known = _populations.setdefault(suite, {})
    if info.id not in known:
        known[info.id] = Population(suite, info)
    return known[info.id]


def calibrations(suite: SuiteState) -> dict[str, Calibration]:
    """The calibration of each scorer that has labels. Empty until the suite has ended."""
    return known.calibrations if (known := _calibrate(suite)) else {}


def pairs_of(suite: SuiteState, scorer_id: str) -> list[JudgedOutput]:
    return known.pairs.get(scorer_id, []) if (known := _calibrate(suite)) else []


def agreement_of(pairs: Sequence[JudgedOutput]) -> Agreement:
    return agreement(_strata(pairs))


def with_agreement(suite: SuiteState, ending: SuiteEnd) -> SuiteEnd:
    """Complete the ending of a suite that has all its items, with the values of its `metrics.agreement`."""
    wanted = [info for info in suite.plan.metrics if info.kind == "agreement" and not suite.is_shard]
    if not (ending.labelled or (wanted and suite.items)):
        return ending
    labelled = with_results_of_items(suite, ending.labelled)
    pairs = _pairs(suite, labelled)
    values = {info.id: _metric(suite, info, pairs.get(info.scorer or "", [])) for info in wanted}
    return replace(ending, labelled=tuple(labelled), metrics={**ending.metrics, **values})


def _metric(suite: SuiteState, info: MetricInfo, pairs: list[JudgedOutput]) -> ComputedMetric:
    kappa = figures(weighted_cells(_strata(pairs)))[2]
    errors = sum(pair.lacks_verdict for pair in pairs)
    problem = None
    if info.by is not None:
        problem = "labels are not split into slices. Remove by="
    elif not pairs:
        problem = f"{info.scorer} has no labels. Label some of its outputs in the dashboard"
    elif errors and errors + suite.errors + suite.coverage().unproven > suite.plan.max_errors:
        problem = f"{info.scorer} gave no verdict on {plural(errors, 'labelled output')}"
    elif kappa is None:
        problem = "kappa needs both good and bad outputs among the labels"
    return ComputedMetric(kappa, problem if info.bounds else None)


def _pairs(suite: SuiteState, outputs: Sequence[LabelledOutput]) -> dict[str, list[JudgedOutput]]:
    pairs = defaultdict[str, list[JudgedOutput]](list)
    for output in outputs:
        verdict = judge_passes(suite.tallies[output.scorer].info, output.result)
        pairs[output.scorer].append(JudgedOutput(output, people_pass(output), verdict))
    return pairs


def _calibrate(suite: SuiteState) -> _Calibrated | None:
    """Compute the suite's calibrations, once for each ending. None if it has no labels."""
    ending = suite.ending
    if ending is None or not ending.labelled:
        return None
    if (known := _calibrated.get(suite)) is None or known.ending is not ending:
        pairs = _pairs(suite, ending.labelled)
        by_scorer = {key: _calibration(suite, key, pairs[key]) for key in suite.tallies if key in pairs}
        known = _calibrated[suite] = _Calibrated(ending, pairs, by_scorer)
    return known


def _calibration(suite: SuiteState, scorer_id: str, pairs: list[JudgedOutput]) -> Calibration:
    return Calibration(  # type: ignore[misc]
        *astuple(agreement_of(pairs)),
        held_out=agreement_of([pair for pair in pairs if pair.held_out]),
        corrected=_corrected(suite, scorer_id, pairs),
        errors=sum(pair.lacks_verdict for pair in pairs),
        conflicts=sum(is_conflict(pair.output) for pair in pairs),
        not_scorable=sum(pair.does_not_apply for pair in pairs),
        weighted=is_weighted(_strata(pairs)),
    )


def _by_draw(pairs: Sequence[JudgedOutput]) -> dict[Draw, list[tuple[bool, JudgedOutput]]]:
    """Each draw's outputs, with whether the judge passed them then. The largest draw comes first."""
    draws = defaultdict[Draw, list[tuple[bool, JudgedOutput]]](list)
    for pair in pairs:
        for chosen, draw in pair.output.draws:
            if draw is not None:
                draws[draw].append((chosen == JUDGE_PASS, pair))
    return dict(sorted(draws.items(), key=lambda entry: (-len(entry[1]), astuple(entry[0]))))


def _strata(pairs: Sequence[JudgedOutput]) -> tuple[Stratum, ...]:
    """Weight each draw's two sides by their sizes, so that a draw as a whole weighs as much as it has labels."""
    left = {pair.output.key: pair for pair in pairs if pair.counts}
    strata = []
    for draw, drawn in _by_draw(list(left.values())).items():
        sides = {
            passed: [left.pop(pair.output.key) for side, pair in drawn if side == passed and pair.output.key in left]
            for passed in (True, False)
        }
        sizes = {
            passed: max(draw.passes if passed else draw.fails, len(side)) for passed, side in sides.items() if side
        }
        count = sum(map(len, sides.values()))
        for passed, size in sizes.items():
            weight = size / len(sides[passed]) * count / sum(sizes.values())
            strata.append(Stratum(_counts(sides[passed]), weight, passed))
    return (*strata, Stratum(_counts(list(left.values())))) if left else tuple(strata)


def _counts(pairs: Sequence[JudgedOutput]) -> tuple[int, int, int, int]:
    cells = Counter(pair.cell for pair in pairs)
    return cells[0], cells[1], cells[2], cells[3]


def _corrected(suite: SuiteState, scorer_id: str, pairs: list[JudgedOutput]) -> CorrectedRate | None:
    """Correct the pass rate, if the labels are a random sample of this run's outputs, or cover them all."""
    tally = suite.tallies[scorer_id]
    is_partial = suite.is_shard or not suite.all_items_finished or tally.errors or tally.missing_evidence
    decided = {(pair.output.case, pair.output.digest): pair for pair in pairs if pair.people is not None}
    could_cover = {item.id for item in suite.finished_items()} <= {case for case, _ in decided}
    if is_partial or not tally.scored or not (could_cover or any(pair.output.draws for pair in pairs)):
        return None
    population = population_of(suite, tally.info)
    verdicts = population.verdicts
    samples = {
        draw: [(passed, (pair.output.case, pair.output.digest)) for passed, pair in drawn]
        for draw, drawn in _by_draw(list(decided.values())).items()
        if draw.outputs == population.draw.outputs
    }
    at_random = [key for key, pair in decided.items() if (RANDOM, None) in pair.output.draws]
    if verdicts.keys() <= decided.keys():
        samples = {population.draw: [(passed, key) for key, passed in verdicts.items()]}
    elif at_random and verdicts.keys() >= set(at_random):
        samples.setdefault(population.draw, []).extend((verdicts[key], key) for key in at_random)
    if not samples:
        return None
    draw = max(samples, key=lambda draw: len(samples[draw]))

    def sample(judge_passed: bool, items: int) -> Sample:
        weights = {key: population.repeats[key] or 1 for passed, key in samples[draw] if passed == judge_passed}
        if not (total := sum(weights.values())):
            return Sample(items, 0, 0.5)
        accepted = sum(weight for key, weight in weights.items() if decided[key].people)
        return Sample(items, total**2 / sum(weight**2 for weight in weights.values()), accepted / total)

    return corrected_rate(sample(True, draw.passes), sample(False, draw.fails))
