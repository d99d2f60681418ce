"""Every suite that a file makes runs, or the file is refused."""

import sys
import textwrap

import pytest

from evaltui import SuiteError
from evaltui.suites.loading import load_suites

HEAD = """
from functools import partial
from evaltui import Suite, checks, run_evals_sync
COMMON = dict(data=[{"input": "hi"}], gates=[checks.includes("a")])
def answer(question, m):
    return m
def make(m):
    return Suite(name=m, target=lambda question: m, **COMMON)
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def load(source, **others):
        for name, text in {**others, "loaded_suite": source}.items():
            (tmp_path / f"{name}.py").write_text(HEAD + textwrap.dedent(text))
        return load_suites(str(tmp_path / "loaded_suite.py"))

    yield load
    for name in ("loaded_suite", "shared_parts", "sibling_suite"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "source",
    [
        'for m in "ab":\n    suite = Suite(name=m, target=partial(answer, m=m), **COMMON)',
        'for m in "ab":\n    suite = Suite(name=m, target=lambda question, m=m: m, **COMMON)',
        'suite = make("a")\nsuite = make("b")',
        'suite = make("a")\nmake("b")',
        'suites = {"one": [make("a")], "two": [[make("b")]]}',
        'class Suites:\n    a, b = make("a"), make("b")',
        'class Mine(Suite): pass\na = make("a")\nb = Mine(name="b", target=lambda question: "b", **COMMON)',
        'a, b = make("a"), make("b")\nrun_evals_sync(target=str.lower, cache=False, **COMMON)',
    ],
)
def test_all_run_with_their_own_targets(load, source):
    assert {name: suite.target("hi") for name, suite in load(source).items()} == {"a": "a", "b": "b"}


def test_of_another_files_suites_only_the_imported_ones_run(load):
    found = load(
        'from shared_parts import grouped\nfrom sibling_suite import theirs\nmine = make("mine")',
        shared_parts='grouped = {"x": [make("taken")]}\nleft = make("left")',
        sibling_suite='theirs = make("theirs")',
    )
    assert set(found) == {"taken", "mine"}


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("suite = Suite(target=str, **COMMON)\nsuite = Suite(target=repr, **COMMON)", "the other is made at"),
        ('for m in "ab":\n    suite = Suite(name=m, target=lambda question: m, **COMMON)', "read `m`"),
        ('suites = [Suite(name=m, target=lambda question: m, **COMMON) for m in "ab"]', "read `m`"),
        ('one = make("c")\nsuites = (make(m) for m in "ab")', "`suites` is a generator"),
    ],
)
def test_what_could_not_run_as_written_is_refused(load, source, problem):
    with pytest.raises(SuiteError, match=problem):
        load(source)
