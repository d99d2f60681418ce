"""What a watch remembers of a suite from one run to the next."""

from unittest.mock import Mock

from evaltui.observe.signatures import Dependency, Signatures
from evaltui.watch.suite_runs import SuiteRuns
from evaltui.worker.protocol import Observed, RunRequest


def test_a_load_that_a_save_replaces_keeps_what_the_last_run_read_and_wrote(tmp_path):
    path, notes = str(tmp_path / "x_suite.py"), str(tmp_path / "notes.txt")
    runs = SuiteRuns(str(tmp_path), lambda: Signatures({}))
    finished, replaced = (Mock(request=RunRequest(path=path), reported=reported) for reported in (True, False))
    finished.name, replaced.name = "x", None

    runs.begin(finished)
    runs.add(finished, Observed([(Dependency("file", notes), "old")], written=(notes,)))
    runs.keep(finished, runs.running.pop(finished), ["x"])
    runs.begin(replaced)
    runs.keep(replaced, runs.running.pop(replaced), ["x"])

    (last,) = runs.last.values()
    assert last.reads(notes)
    assert last.written == {notes}  # or the next run's write would look like another suite's
