"""Reads what a round of watch mode cost and gave."""

import textwrap

COUNT = "def count():\n    with open('../calls', 'a') as file:\n        file.write('x')\n"


def calls(project):
    """Count the calls of COUNT's function."""
    return len((project.outside / "calls").read_text())


def gate(test):
    return f"[Threshold(create_scorer('g').generate_score(lambda ctx: {test}), min=1)]"


def target_calls(finished, suite=0):
    return sum(not item["reused"] for item in finished.report["suites"][suite]["items"])


def is_stale(suite):
    return not suite["complete"] and any("files have changed" in reason for reason in suite["reasons"])


def outcome(finished):
    """All that must be the same in a watched run and a fresh one."""
    return [
        (
            suite["name"],
            suite["verdict"],
            suite["error"],
            [
                (
                    item["id"],
                    item["output"],
                    item["error"],
                    {key: each["score"] for key, each in item["results"].items()},
                )
                for item in suite["items"]
            ],
        )
        for suite in finished.report["suites"]
    ]


_HEAD = """import functools, json, logging, os, sys
from pathlib import Path
from evaltui import *
HERE = Path(__file__).parent
fine = create_scorer('fine').generate_score(lambda ctx: 1)
"""


def suite_text(body="", *, data="[{'input': 'a'}]", scorers="[fine]", target="answer"):
    body = textwrap.dedent(body)
    return f"{_HEAD}{body}\nsuite = Suite(HERE.name, data={data}, target={target}, scorers={scorers}, concurrency=1)\n"


def before_and_after(project, folders):
    """Runs many small projects at once, one in each folder, and resumes them after OLD in them has become "new"."""
    results = []
    for word in ("old", "new"):
        for folder, files in folders.items():
            for file, text in files.items():
                if word == "old" or "OLD" in text:
                    project.write(f"{folder}/{file}", text.replace("OLD", word))
        finished = project.run("--resume")
        results.append({suite["name"]: suite for suite in finished.report["suites"]})
    return results
