import json

import pytest
from junitparser import JUnitXml

from tests.support.project import Project

SUITE = """
from evaltui import Case, Suite, Threshold, create_metric, measure, metrics

BROKEN = 4

def classify(number):
    measure("steps", number % 7)
    return "ham" if number % 3 or number < 3 * BROKEN else "spam"

suite = Suite(
    name="triage",
    data=[
        Case(id=str(n), input=n, ground_truth="ham" if n % 3 else "spam", metadata={"topic": "ab"[n >= 60], "n": n % 2})
        for n in range(120)
    ],
    target=classify,
    metrics=[Threshold(metrics.f1(), min=0.9, by="topic"), metrics.percentile("steps", 60), metrics.total("steps")],
)
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.write("triage_suite.py", SUITE)
    return project


def merged(project, *flags):
    for number in (1, 2, 3):
        project.command("--headless", "--shard", f"{number}/3", "--json", f"{number}.json")
    finished = project.command("merge", "1.json", "2.json", "3.json", "--json", "all.json", *flags)
    return finished, json.loads((project.root / "all.json").read_text())["suites"][0]


def test_metrics_are_exact_after_a_merge_and_on_stored_outputs(project):
    whole, rescored, (_, joined) = (
        project.run("--by", "n").suite,
        project.run("--rescore", "--by", "n").suite,
        merged(project, "--by", "n"),
    )
    assert whole["metrics"]["total(steps)"] == 357 and list(whole["slices"]) == ["topic", "n"]
    assert all(item["reused"] for item in rescored["items"])
    for name in ("metrics", "slices", "confusion", "threshold_results", "verdict"):
        assert whole[name] == joined[name] == rescored[name]


def test_a_custom_metric_under_shards_is_decided_on_all_items_or_said_to_be_missing(project):
    project.edit("triage_suite.py", "metrics=[", 'metrics=[create_metric("n", len), ')
    finished, suite = merged(project)
    assert "n" not in suite["metrics"] and "no shard had all the items" in finished.stdout
    project.edit("triage_suite.py", 'create_metric("n", len)', 'Threshold(create_metric("n", len), max=100)')
    finished, suite = merged(project, "--strict")
    assert (suite["metrics"]["n"], suite["verdict"], finished.code) == (120, "scored", 1)


def test_every_report_shows_a_missed_metric_and_its_regression(project):
    project.command("--headless", "--json", "base.json")
    project.edit("triage_suite.py", "BROKEN = 4", "BROKEN = 18")
    finished = project.run("--baseline", "base.json", "--fail-on-regression", "--junit", "j.xml", "--markdown", "m.md")
    assert finished.code == 1
    for text in (finished.stdout, (project.root / "m.md").read_text()):
        for part in ("confusion matrix", "by topic", "topic:a fails 18 of 60", "0.96 → 0.80", "f1 regressed"):
            assert part in text
    tests = {test.name: test for suite in JUnitXml.fromfile(str(project.root / "j.xml")) for test in suite}
    assert "for topic:a" in tests["threshold f1"].result[0].message
    assert "357" in tests["metric total(steps)"].system_out
    assert "by n" in project.command("show", "--headless", "--by", "n").stdout
    assert 'Did you mean "topic"' in project.command("show", "--headless", "--by", "topc").stdout


def test_one_more_mistake_is_within_noise(project):
    project.command("--headless", "--json", "base.json")
    project.edit("triage_suite.py", "BROKEN = 4", "BROKEN = 5")
    finished = project.run("--baseline", "base.json", "--fail-on-regression")
    assert finished.code == 0 and "within noise" in finished.stdout
