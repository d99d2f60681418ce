import random

import pytest
from msgspec.structs import replace

from evaltui.analysis.merging import merge
from evaltui.analysis.report import run_report
from evaltui.core.errors import UsageError
from evaltui.results.records import JudgeCalls, SuiteEnd, Usage
from tests.support import states


def whole(seed=0, cases=9):
    rng = random.Random(seed)
    judged = states.step(prompt="p", calls=JudgeCalls(1, 0), usage=(Usage("openai/x", 9, 1),))
    items = [
        states.item(
            f"c{case}",
            {
                "gate": states.skipped() if rng.random() < 0.3 else rng.random() < 0.98,
                "tone": states.errored() if rng.random() < 0.05 else states.scored(rng.random(), steps=[judged]),
            },
            trial=trial,
        )
        for case in range(cases)
        for trial in range(2)
    ]
    return states.run(states.suite([states.gate(), states.threshold(min=0.5)], items, max_errors=1), commit="abc")


def shards(state, count=3):
    return [(f"{index}.json", states.shard_of(state, index, count)) for index in range(1, count + 1)]


def test_a_merge_is_the_unsplit_run():
    verdicts = set()
    for seed in range(60):
        state = whole(seed, cases=1 + seed % 11)
        parts = shards(state, 1 + seed % 5)
        random.Random(seed).shuffle(parts)
        assert run_report(merge(parts)) == run_report(state)
        verdicts.add(state.verdict)
    assert verdicts == {"passed", "scored", "failed", None}


def test_a_shard_leaves_its_mean_to_the_merge():
    state = states.run(states.suite_of_scores(states.threshold(min=0.5), [0, 1]), strict=True)
    assert [part.exit_code() for _, part in shards(state)] == [0, 0, 0]
    assert merge(shards(state)).verdict == "passed"


def test_missing_duplicate_and_unsharded_reports_are_refused():
    parts = shards(whole())
    for given, cause in [
        (parts[:2], "Missing shards: 3/3"),
        ([*parts, ("copy.json", parts[0][1])], "both shard 1/3"),
        ([*parts[:2], shards(whole(), 4)[2]], "number of shards"),
        ([("all.json", whole())], "not a shard"),
        ([], "nothing to merge"),
    ]:
        with pytest.raises(UsageError, match=cause):
            merge(given)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"fingerprint": "other"}, "fingerprint"),
        ({"repeat": 3}, "repeat"),
        ({"name": "other"}, "their suites"),
        ({"scorers": (states.gate(),)}, "the scorers"),
        ({"scorers": (states.gate(), states.threshold(min=0.1))}, 'bounds of "tone"'),
        ({"case_ids": ("c0",)}, 'both ran case "c0"'),
        ({"case_ids": ()}, "6 of the 9 cases"),
    ],
)
def test_shards_of_different_suites_are_refused(change, cause):
    parts = shards(whole())
    parts[1][1].suites = [states.SuiteState(replace(parts[1][1].suites[0].plan, **change))]
    with pytest.raises(UsageError, match=cause):
        merge(parts)


@pytest.mark.parametrize(
    ("change", "cause"), [({"commit": "def"}, "commit"), ({"selection": states.Selection("x", (2, 3))}, "-k")]
)
def test_shards_of_different_runs_are_refused(change, cause):
    parts = shards(whole())
    parts[1][1].info = replace(parts[1][1].info, **change)
    with pytest.raises(UsageError, match=cause):
        merge(parts)


@pytest.mark.parametrize(("fault", "code"), [("interrupted", 130), ("cut short", 3), ("crashed", 3), ("unloaded", 2)])
def test_a_broken_shard_breaks_the_merge(fault, code):
    parts = shards(states.run(states.suite_of_scores(states.gate(), [1] * 6)))
    broken = parts[1][1]
    if fault == "interrupted":
        broken.info, broken.suites = replace(broken.info, interrupted=True), []
    elif fault == "unloaded":
        broken.suites = [states.unloaded_suite("demo_suite")]
    else:
        broken.suites[0].end(SuiteEnd(cut_short="cap") if fault == "cut short" else SuiteEnd(error="killed"))
    merged = merge(parts)
    assert (merged.exit_code(), merged.verdict, merged.suites[0].complete) == (code, None, False)
