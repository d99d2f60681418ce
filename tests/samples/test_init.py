from pathlib import Path

import pytest

import evaltui
from evaltui.cli.init import init
from evaltui.core.errors import UsageError
from evaltui.suites.discovery import discover
from tests.support.project import Project
from tests.support.stand_in import StandIn


def test_the_example_passes_at_once_and_its_judge_works_when_uncommented(tmp_path):
    project = Project(tmp_path)
    assert project.command("init", "evals/first").code == 0

    run = project.run()
    assert (run.code, run.report["verdict"], len(run.suite["items"])) == (0, "passed", 3)

    project.edit("evals/first/example_suite.py", "# Threshold(", "Threshold(")
    project.edit("evals/first/example_suite.py", "30 days", "a week")
    with StandIn({"reason": "It is.", "verdict": "yes"}) as server:
        project.environment |= server.environment
        run = project.run()
    assert (run.code, run.report["verdict"], run.report["complete"]) == (1, "failed", True)
    assert len(server.requests) == 3


def test_it_returns_the_files_that_it_wrote(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert init(".") == ["example_suite.py", "example_cases.csv"]
    assert {path.name for path in tmp_path.iterdir()} == {"example_suite.py", "example_cases.csv"}


@pytest.mark.parametrize("name", ["example_suite.py", "example_cases.csv"])
def test_it_writes_nothing_if_either_file_exists(tmp_path, name):
    (tmp_path / name).write_text("mine")

    with pytest.raises(UsageError, match=f"{name} exists"):
        init(str(tmp_path))

    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}


@pytest.mark.parametrize(("folder", "problem"), [("file", "is not a folder"), ("file/below", "cannot be written")])
def test_a_file_in_the_folders_place_is_a_usage_error(tmp_path, folder, problem):
    (tmp_path / "file").write_text("mine")

    with pytest.raises(UsageError, match=problem):
        init(str(tmp_path / folder))


def test_the_template_is_not_found_as_a_suite():
    assert discover([str(Path(evaltui.__file__).parent)])[0] == []
