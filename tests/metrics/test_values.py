import random
from collections import Counter

import numpy
import pytest
from sklearn import metrics as sklearn

from evaltui import Case, SuiteError, Threshold, create_metric, create_scorer, measure, metrics, run_evals_sync
from evaltui.results.confusion import class_score
from evaltui.results.plan_records import MetricInfo

passes = create_scorer("passes").generate_score(lambda ctx: ctx.run.input[ctx.run.trial] == "y")


def evaluate(**arguments):
    return run_evals_sync(cache=False, **arguments)


def answer(text):
    if text == "!":
        raise RuntimeError("down")
    return text


def classified(truths, answers, *wanted, **arguments):
    pairs = enumerate(zip(truths, answers, strict=True))
    data = [Case(id=str(number), input=text, ground_truth=truth) for number, (truth, text) in pairs]
    return evaluate(data=data, target=answer, metrics=list(wanted), **arguments)


def test_f1_has_its_published_values_and_a_confusion_matrix():
    kinds = [metrics.f1(), metrics.f1("micro"), metrics.f1("weighted"), *(metrics.f1(label=name) for name in "abc")]
    result = classified("aaaaaabbbc", "aaaaabbbaa", *kinds)
    assert list(result.metrics.values()) == pytest.approx([0.4786, 0.7, 0.6615, 0.7692, 0.6667, 0], abs=1e-4)
    cells = {(cell.expected, cell.predicted): cell.items for cell in result.confusion["f1"]}
    assert cells == {("a", "a"): 5, ("a", "b"): 1, ("b", "b"): 2, ("b", "a"): 1, ("c", "a"): 1}


@pytest.mark.parametrize("seed", range(12))
def test_class_metrics_agree_with_scikit_learn(seed):
    rng = random.Random(seed)
    truths = ["a", *rng.choices("abcd", [9, 4, 2, 1], k=rng.randint(3, 40))]
    answers = [truth if rng.random() < 0.6 else rng.choice("abcz") for truth in truths]
    wanted, expected = [metrics.accuracy()], [sklearn.accuracy_score(truths, answers)]
    for name in ("f1", "precision", "recall"):
        ours, theirs = getattr(metrics, name), getattr(sklearn, f"{name}_score")
        for average in ("macro", "micro", "weighted"):
            wanted.append(ours(average))
            expected.append(theirs(truths, answers, average=average, zero_division=0))
        wanted.append(ours(label="a"))
        expected.append(theirs(truths, answers, labels=["a"], average="macro", zero_division=0))
    assert list(classified(truths, answers, *wanted).metrics.values()) == pytest.approx(expected)


def test_a_rare_class_that_is_never_found_misses_its_threshold():
    bounded = Threshold(metrics.f1(label="fraud"), min=0.5)
    result = classified(["ok"] * 19 + ["fraud"], ["ok"] * 20, bounded, Threshold(metrics.accuracy(), min=0.9))
    assert (result.verdict, result.reasons) == ("scored", ["f1(fraud) 0.00 is under 0.50"])
    assert [(found.id, found.passed) for found in result.threshold_results] == [
        ("f1(fraud)", False),
        ("accuracy", True),
    ]
    with pytest.raises(AssertionError, match='expected "fraud", got "ok"'):
        result.assert_passed(strict=True)


def test_errors_never_raise_a_class_metric_above_any_answers_among_the_classes():
    rng = random.Random(5)
    for _ in range(400):
        truths = [*"abc", *rng.choices("abc", k=rng.randint(0, 9))]
        answers = rng.choices("abc", k=len(truths))
        broken = [None if rng.random() < 0.3 else text for text in answers]
        for kind in ("f1", "precision", "recall"):
            for options in ({}, {"average": "micro"}, {"average": "weighted"}, {"label": "a"}):
                info = MetricInfo("m", kind, **options)
                with_errors = class_score(info, Counter(zip(truths, broken, strict=True)))
                assert with_errors <= class_score(info, Counter(zip(truths, answers, strict=True))) + 1e-12


def test_failing_on_the_hard_cases_does_not_help_precision():
    wrong = classified("aabb", "aaab", metrics.precision(label="a"), max_errors=1)
    broken = classified("aabb", "aa!b", metrics.precision(label="a"), max_errors=1)
    assert broken.metrics == wrong.metrics == {"precision(a)": pytest.approx(2 / 3)}


def test_classes_need_not_be_text():
    data = [Case(input=value, ground_truth=truth) for value, truth in [(1.0, 1), (True, True), (" 2\n", 2), (0, 1)]]
    assert evaluate(data=data, target=lambda value: value, metrics=[metrics.accuracy()]).metrics == {"accuracy": 0.75}


def test_functions_can_give_the_classes_and_their_errors_count_as_wrong():
    async def intent(run):
        return run.output["intent"]

    outputs = [{"intent": "a"}, {"intent": "b"}, {"other": "a"}, "!"]
    data = [Case(id=str(number), input=output, metadata={"want": "a"}) for number, output in enumerate(outputs)]
    recall = metrics.recall(label="a", predicted=intent, expected=lambda run: run.metadata["want"])
    result = evaluate(data=data, target=answer, metrics=[Threshold(recall, min=0.1)])
    assert (result.metrics, result.complete, result.summary.errors) == ({"recall(a)": 0.25}, False, 2)
    assert result.items[2].error_detail.step == "predicted="


def test_a_case_without_a_ground_truth_counts_against_max_errors():
    for allowed, complete in ((0, False), (1, True)):
        result = classified(
            ["a", None], "aa", Threshold(metrics.f1(), min=1), Threshold(metrics.accuracy(), min=1), max_errors=allowed
        )
        assert (result.complete, result.verdict) == (complete, "passed" if complete else None)


def test_pass_rates_match_the_published_airline_run():
    counts = {0: 14, 1: 12, 2: 10, 3: 4, 4: 10}
    data = [
        Case(id=f"{hits}-{n}", input=("y" * hits).ljust(4, "n")) for hits, cases in counts.items() for n in range(cases)
    ]
    wanted = [kind(passes, k) for kind in (metrics.pass_all, metrics.pass_at) for k in (1, 2, 3, 4)]
    result = evaluate(data=data, target=answer, repeat=4, metrics=wanted)
    assert list(result.metrics.values()) == pytest.approx([0.42, 0.273, 0.22, 0.2, 0.42, 0.567, 0.66, 0.72], abs=5e-4)


def test_a_trial_with_an_error_has_not_passed():
    wanted = [metrics.pass_at(passes, 2), metrics.pass_all(passes, 2), metrics.mean(passes)]
    result = evaluate(data=[Case(input="yyyn")], target=answer, repeat=5, metrics=wanted)  # the fifth trial raises
    assert list(result.metrics.values()) == pytest.approx([0.9, 0.3, 0.6])


def test_measures_of_the_target_and_of_scorers_give_means_totals_and_percentiles():
    values = [random.Random(number).uniform(-5, 50) for number in range(23)]

    def target(value):
        measure("size", numpy.float64(value) / 2)
        measure("size", value / 2)
        return "done"

    counting = create_scorer("counting").generate_score(lambda ctx: measure("words", 2) or 1)
    wanted = [metrics.mean("size"), metrics.total("words"), *(metrics.percentile("size", p) for p in (0, 50, 95, 100))]
    result = evaluate(data=[Case(input=value) for value in values], target=target, scorers=[counting], metrics=wanted)
    expected = [numpy.mean(values), 46, *numpy.percentile(values, [0, 50, 95, 100])]
    assert list(result.metrics.values()) == pytest.approx(expected)


@pytest.mark.parametrize("kind", [metrics.mean, metrics.total, lambda of: metrics.percentile(of, 90)])
def test_failing_on_the_costly_case_does_not_lower_a_measure(kind):
    def value(breaks):
        def target(steps):
            measure("steps", steps)
            return answer("!" if breaks and steps == 50 else "done")

        data = [Case(input=steps) for steps in (1, 2, 50)]
        result = evaluate(data=data, target=target, max_errors=1, metrics=[Threshold(kind("steps"), max=10)])
        assert result.verdict == "scored"
        return result.threshold_results[0].average_score

    assert value(breaks=True) == value(breaks=False)


@pytest.mark.parametrize("of", ["retrys", "cost", "tokens", "first_token_ms"])
def test_a_bound_on_what_was_never_measured_is_no_pass(of):
    result = evaluate(data=[Case(input="q")], target=answer, metrics=[Threshold(metrics.total(of), max=1)])
    assert (result.verdict, result.complete) == (None, False)


def test_a_measure_that_is_no_number_is_the_items_error():
    result = evaluate(data=[Case(input="q")], target=lambda _: measure("n", float("nan")), metrics=[metrics.mean("n")])
    assert "finite number" in result.items[0].error


def test_a_custom_metric_sees_every_item_and_its_failure_is_no_pass():
    share = create_metric("errors", lambda items: sum(item.error is not None for item in items) / len(items))
    result = classified("abab", "ab!b", Threshold(share, max=0.1), max_errors=1)
    assert (result.verdict, result.metrics) == ("scored", {"errors": 0.25})
    for function in (lambda items: 1 / 0, lambda items: None, lambda items: float("nan")):
        result = classified("a", "a", Threshold(create_metric("mine", function), max=1), Threshold(metrics.f1(), min=1))
        assert (result.verdict, result.complete) == (None, False)
        assert result.reasons[0].startswith("metric mine failed: ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda: {"metrics": [metrics.f1]}, r"Call it: f1\("),
        (lambda: {"metrics": [Threshold(metrics.agreement(passes), min=0.5, by="topic")]}, "Remove by="),
        (lambda: {"metrics": [passes]}, "is a scorer"),
        (lambda: {"gates": [Threshold(metrics.f1(), min=1)]}, "List it in metrics="),
        (lambda: {"metrics": [metrics.f1(), metrics.f1()]}, "used twice"),
        (lambda: {"metrics": [metrics.f1(label="spm")]}, 'Did you mean "spam"'),
        (lambda: {"metrics": [metrics.f1("spam")]}, "pass label="),
        (lambda: {"metrics": [Threshold(metrics.f1(), min=80)]}, "try 0.8"),
        (lambda: {"metrics": [metrics.pass_at(passes, 3)]}, "Set repeat=3"),
        (lambda: {"metrics": [metrics.percentile("latency_ms", 0.95)]}, "write 95"),
        (lambda: {"scorers": [passes], "metrics": [metrics.mean(passes.when(bool))]}, "two scorers have the id"),
        (lambda: {"scorers": [Threshold(passes, min=1, by="topik")]}, 'Did you mean "topic"'),
    ],
)
def test_mistakes_say_how_to_mend_them(arguments, message):
    with pytest.raises(SuiteError, match=message):
        evaluate(data=[Case(input="y", ground_truth="spam", metadata={"topic": "x"})], target=answer, **arguments())
