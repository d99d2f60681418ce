import re

from evaltui.results.plan_records import MetricInfo
from tests.support import states
from tests.support.dashboard import using


async def test_a_wide_confusion_matrix_is_numbered_and_split_between_its_columns():
    classes = ["billing_question", "refund_request", "shipping_delay", "account_locked", "something_else"]
    items = [states.item(name, {}, output=name, ground_truth=name) for name in classes]
    suite = states.suite([], items, metrics=(MetricInfo("accuracy", "accuracy"),))
    async with using(states.run(suite), size=(80, 50)) as user:
        await user.click("accuracy", "scorers")
        await user.sees("confusion matrix")
        lines = [line.rpartition("││")[2] for line in user.screen.splitlines()]
        top = next(number for number, line in enumerate(lines) if "expected ↓" in line)
        assert re.findall(r"#\d", lines[top]) == ["#1", "#2", "#3"]
        assert re.findall(r"\w+", lines[top + 2]) == ["2", "billing_", "0", "1", "0"]
        assert re.findall(r"#\d", lines[top + 6]) == ["#4", "#5"]
