import pytest

from evaltui.analysis.hot_spots import groups_of
from evaltui.results.plan_records import Bounds, MetricInfo
from evaltui.results.records import Span
from evaltui.tui.item_filter import ItemFilter
from tests.support import states
from tests.support.dashboard import RecordingWatch, finish, started, using


def triage(wrong=8, scorers=("right",)):
    items = [
        states.item(
            f"c{number}",
            dict.fromkeys(scorers, number >= wrong),
            output="ham" if number < wrong else "spam",
            ground_truth="spam",
            metadata={"topic": "refund" if number < 10 else "refund status"},
        )
        for number in range(40)
    ]
    metrics = (MetricInfo("accuracy", "accuracy", Bounds(0.9), higher_is_better=True),)
    return states.suite([states.tracked(name) for name in scorers], items, metrics=metrics, slices=("topic",))


async def test_means_and_metrics_follow_the_filter():
    async with using(states.run(triage())) as user:
        await user.sees("hot spot: topic:refund fails 8 of 10")
        assert "0.80" in user.row("accuracy", "scorers") and "0.80" in user.row("demo", "suites")
        await user.press("/", *"topic:refund", "enter")
        assert "10 of 40" in user.panel("items")
        assert "0.20" in user.row("accuracy", "scorers") and "0.20" in user.row("right", "scorers")
        await user.press("escape")
        assert "0.80" in user.row("right", "scorers")


@pytest.mark.parametrize("scorers", [("right",), ()])
async def test_a_metric_opens_to_its_matrix_and_its_failing_items(scorers):
    async with using(states.run(triage(scorers=scorers))) as user:
        await user.click("accuracy", "scorers")
        assert "confusion matrix" in user.panel("trace") and "by topic" in user.panel("trace")
        await user.press("enter")
        assert "8 of 40" in user.panel("items") and 'expected "spam", got "ham"' in user.panel("trace")


async def test_a_metric_moves_as_items_arrive_and_shows_its_change():
    finished = triage()
    suite = started(finished)
    suite.previous = triage(wrong=0)
    for index in range(16):
        suite.add(index, finished.items[index])
    watch = RecordingWatch(states.run(suite))
    async with using(watch) as user:
        assert "0.50" in user.row("accuracy", "scorers")
        finish(suite, finished)
        watch.changed()
        await user.until(lambda: "▼0.20" in user.row("accuracy", "scorers"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("topic:refund", "a"),
        ('Topic:"Refund Status"', "b"),
        ("!topic:refund", "bc"),
        ("topic:(none)", "c"),
        ("10:30", "c"),
        ("error:keyerror", "c"),
        ("topic:refund nowhere", ""),
    ],
)
def test_filter_terms(text, expected):
    items = [
        states.item("a", {}, metadata={"topic": "refund"}),
        states.item("b", {}, metadata={"topic": "refund status"}),
        states.item("c", {}, input="at 10:30", error="KeyError: 'x'"),
    ]
    assert "".join(item.id for item in items if ItemFilter(text).matches(item.id, item)) == expected


def test_a_metadata_field_named_tool_is_no_called_tool():
    call = Span("1", None, "tool", "search", 0, 1, {}, None, None, None, False)
    item = states.item("a", {}, spans=(call,), metadata={"tool": "refund"})
    terms = ["tool:search", "tool:refund", "metadata.tool:search", "metadata.tool:refund"]
    assert [term for term in terms if ItemFilter(term).matches("a", item)] == ["tool:search", "metadata.tool:refund"]
    assert set(groups_of(item)) == {("tool", "search"), ("metadata.tool", "refund")}
