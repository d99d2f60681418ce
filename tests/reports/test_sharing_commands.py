"""--html and --csv through the real commands."""

import re

import pytest

SUITE = """
    from evaltui import Suite, checks, load_cases

    def answer(question):
        return "Paris"

    suite = Suite(name="quiz", data=load_cases("cases.csv"), target=answer,
                  gates=[checks.includes(lambda run: run.ground_truth, id="right")])
"""
CASES = "id,input,ground_truth\nfr,Capital of France?,Paris\nbig,Largest city of France?,Paris\n"


@pytest.fixture
def quiz(project):
    project.write("cases.csv", CASES)
    project.write("quiz_suite.py", SUITE)
    return project


def read(project, name):
    return (project.root / name).read_text(encoding="utf-8-sig")


def verdict(project, name):
    return re.search(r"<h1.*?>(.*?)</h1>", read(project, name))[1]


def test_settings_write_both_and_show_and_compare_write_only_what_their_flags_name(quiz):
    quiz.write("pyproject.toml", '[tool.evaltui]\nhtml = "out/run.html"\ncsv = "out/run.csv"')
    assert quiz.command("--headless").code == 0
    quiz.edit("quiz_suite.py", '"Paris"', '"Lyon"')
    assert quiz.command("--headless", "--baseline", "last", "--json", "second.json").code == 1

    shown = quiz.command("show", "1", "--html", "first.html", "--csv", "-")
    assert (shown.code, shown.stderr) == (0, "wrote first.html\n")
    assert shown.stdout.splitlines()[1].startswith('"fr","passed"')
    assert (verdict(quiz, "first.html"), verdict(quiz, "out/run.html")) == ("Passed", "Failed")
    assert read(quiz, "out/run.csv").count('"failed"') == 2

    assert quiz.command("compare", "1", "2", "--fail-on-regression", "--html", "compared.html").code == 1
    assert quiz.command("show", "second.json", "--html", "saved.html").code == 0
    for name in ("out/run.html", "compared.html", "saved.html"):
        assert "gate right newly misses" in read(quiz, name)


def test_a_shard_says_that_it_is_partial_and_the_merge_does_not(quiz):
    for number in (1, 2):
        quiz.command("--headless", "--shard", f"{number}/2", "--json", f"{number}.json", "--html", f"{number}.html")
    assert quiz.command("merge", "1.json", "2.json", "--html", "all.html").code == 0
    assert (verdict(quiz, "1.html"), verdict(quiz, "all.html")) == ("Partial", "Passed")
    forgot_the_name = quiz.command("merge", "--html", "1.json", "all.json")
    assert forgot_the_name.code == 2
    assert read(quiz, "1.json").startswith("{")


def test_csv_never_replaces_the_cases(quiz):
    refused = quiz.command("--headless", "--csv", "cases.csv")
    assert refused.code == 2
    assert "it holds data of your own" in refused.stderr
    assert read(quiz, "cases.csv") == CASES

    quiz.command("--headless", "--csv", "report.csv")
    report = read(quiz, "report.csv")
    quiz.edit("quiz_suite.py", "cases.csv", "report.csv")
    assert quiz.command("--headless").code == 0
    assert "this run's cases come from it" in quiz.command("--headless", "--csv", "report.csv").stderr
    assert read(quiz, "report.csv") == report


def test_a_watch_writes_both_after_each_save(quiz):
    with quiz.watch("--html", "run.html", "--csv", "run.csv") as watching:
        watching.next()
        quiz.edit("quiz_suite.py", '"Paris"', '"Lyon"')
        watching.until(lambda finished: finished.code == 1)
        assert verdict(quiz, "run.html") == "Failed"
        assert read(quiz, "run.csv").count('"Lyon"') == 2


def test_a_rescore_says_so(quiz):
    quiz.command("--headless")
    quiz.command("--headless", "--rescore", "--html", "run.html", "--csv", "run.csv")
    assert "<b>Rescore. </b>" in read(quiz, "run.html")
    assert read(quiz, "run.csv").splitlines()[1].endswith('"rescore"')
