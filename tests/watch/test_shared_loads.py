"""A file with several suites loads once, and forks for each."""

from tests.support.reruns import is_stale, suite_text

TWO_SUITES = """
from evaltui import Suite, checks

for name in ("first", "second"):
    Suite(name=name, data=[{"input": "a"}], target=str, gates=[checks.includes("a")])
"""


def test_the_forks_are_not_taken_for_the_suites_own_child_processes(project):
    project.write("a/x_suite.py", TWO_SUITES)
    project.write("b/x_suite.py", suite_text("answer = str"))
    with project.watch() as watching:
        watching.next()
        project.write("notes.md", "An idea.")
        project.edit("b/x_suite.py", "ctx: 1", "ctx: True")
        finished = watching.next()
        assert finished.code == 0 and not any(map(is_stale, finished.report["suites"])), finished.text
