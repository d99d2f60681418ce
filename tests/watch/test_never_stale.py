"""Edits that reach the target by a side door. Each must change its output from "old" to "new"."""

import textwrap

import pytest

from tests.support.reruns import target_calls

HEAD = """import functools, os, pathlib, sys
from evaltui import *
fine = create_scorer('fine').generate_score(lambda ctx: 1)
"""


def suite(body="", target="answer", data='[{"input": "a"}]', gates="[fine]"):
    return f"{HEAD}{textwrap.dedent(body)}\nsuite = Suite(data={data}, target={target}, gates={gates}, concurrency=1)\n"


# The files of each project. The edit replaces OLD, wherever it stands, by "new".
SIDE_DOORS = {
    "a scorer module sets the environment": {
        "x_suite.py": suite("import grading\nanswer = lambda _: os.environ['MODE']"),
        "grading.py": "import os\nos.environ['MODE'] = 'OLD'",
    },
    "a scorer module sets shared config": {
        "x_suite.py": suite("import config\nfrom grading import s\nanswer = lambda _: config.MODE", gates="[s]"),
        "config.py": "MODE = None",
        "grading.py": "import config, evaltui\nconfig.MODE = 'OLD'\ns = evaltui.checks.includes('o')",
    },
    "making the data seeds the store": {
        "x_suite.py": suite(
            "STORE = {}\ndef make(v):\n    STORE['a'] = v\n    return [{'input': 'a'}]\nanswer = lambda k: STORE[k]",
            data="make('OLD')",
        )
    },
    "making the data imports os to set a variable": {
        "x_suite.py": suite(
            "def make(v):\n    import os as o\n    o.environ.update(W=v)\n    return [{'input': 'a'}]\n"
            "answer = lambda k: os.environ['W']",
            data="make('OLD')",
        )
    },
    "a generator of data seeds the store": {
        "x_suite.py": suite(
            "STORE = []\ndef make():\n    STORE.append('OLD')\n    yield {'input': 'a'}\nanswer = lambda k: STORE[0]",
            data="make()",
        )
    },
    "a decorator registers a tool that only a gate names": {
        "x_suite.py": suite(
            """
            TOOLS = []
            def register(f):
                TOOLS.append(f)
                return f
            @register
            @tool
            def find(): return 'OLD'
            answer = lambda _: TOOLS[0]()
            """,
            gates="[checks.called_tool(find)]",
        )
    },
    "cases double as examples": {
        "x_suite.py": suite("CASES = load_cases('c.jsonl')\nanswer = lambda _: CASES[0].ground_truth", data="CASES"),
        "c.jsonl": '{"input": "a", "ground_truth": "OLD"}',
    },
    "a cached loader is first called by a scorer at import": {
        "x_suite.py": suite(
            "@functools.cache\ndef load(): return open('p.txt').read()\nanswer = lambda _: load()",
            gates="[checks.includes(load())]",
        ),
        "p.txt": "OLD",
    },
    "a cached loader is first called by a scorer as it runs": {
        "x_suite.py": suite(
            """
            load = functools.cache(pathlib.Path.read_text)
            FILE = pathlib.Path('p.txt')
            reads = create_scorer('reads').generate_score(lambda ctx: bool(load(FILE)))
            answer = lambda name: load(FILE) if name == 'a' else 'first'
            """,
            data="[{'input': 'first'}, {'input': 'a'}]",
            gates="[reads]",
        ),
        "p.txt": "OLD",
    },
    "importlib on a scorer's module": {
        "x_suite.py": suite(
            "import importlib, grading\nanswer = lambda _: importlib.import_module('grad' + 'ing').WORD"
        ),
        "grading.py": "WORD = 'OLD'",
    },
    "globals": {"x_suite.py": suite("WORD = 'OLD'\nanswer = lambda _: globals()['WO' + 'RD']")},
    "getattr on a module": {
        "x_suite.py": suite("import words\nanswer = lambda _: getattr(words, 'WO' + 'RD')"),
        "words.py": "from more_words import *",
        "more_words.py": "WORD = 'OLD'",
    },
    "a subclass registers itself": {
        "x_suite.py": suite(
            """
            class Base:
                def __init_subclass__(cls): Base.last = cls
            class Child(Base):
                word = 'OLD'
            answer = lambda _: Base.last.word
            """
        )
    },
    "a lazy import leads back to a loaded module": {
        "x_suite.py": suite("import config\ndef answer(_):\n    import late\n    return late.WORD"),
        "late.py": "from config import WORD",
        "config.py": "WORD = 'OLD'",
    },
    "a relative star import": {
        "x_suite.py": suite("import pkg\nanswer = lambda _: pkg.WORD"),
        "pkg/__init__.py": "from .inner import *",
        "pkg/inner.py": "WORD = 'OLD'",
    },
    "mutation through an alias": {
        "x_suite.py": suite("WORDS = []\nalias = WORDS\nalias.append('OLD')\nanswer = lambda _: WORDS[0]")
    },
    "a bound method as a callback": {
        "x_suite.py": suite("WORDS = []\nunused = list(map(WORDS.append, ['OLD']))\nanswer = lambda _: WORDS[0]")
    },
    "a file written at import": {
        "x_suite.py": suite(
            "with open('made.txt', 'w') as f: print('OLD', file=f, end='')\nanswer = lambda _: open('made.txt').read()"
        )
    },
    "a function inside a case": {
        "x_suite.py": suite("def word(): return 'OLD'\nanswer = lambda f: f()", data="[{'id': 'a', 'input': word}]")
    },
    "a lambda inside a case": {
        "x_suite.py": suite("answer = lambda f: f()", data="[{'id': 'a', 'input': lambda: 'OLD'}]")
    },
    "the target takes the case": {
        "x_suite.py": suite(
            "answer = lambda _, case: case.ground_truth", data="[{'input': 'a', 'ground_truth': 'OLD'}]"
        )
    },
    "the target reads its own suite": {
        "x_suite.py": suite("answer = lambda _: suite.cases[0].context", data="[{'input': 'a', 'context': 'OLD'}]")
    },
    "a suite from a factory": {
        "x_suite.py": HEAD
        + "def make(word):\n    return Suite(data=[{'input': 'a'}], target=lambda _: word, gates=[fine])\n"
        + "s = make('OLD')"
    },
    "a comment that the target reads": {
        "x_suite.py": suite("import inspect\ndef answer(_):\n    return inspect.getsource(answer)[-4:-1]  # OLD")
    },
    "a subprocess": {
        "x_suite.py": suite(
            "import subprocess\n"
            "answer = lambda _: subprocess.check_output([sys.executable, '-S', 'bin/t.py'], text=True)"
        ),
        "bin/t.py": "print('OLD', end='')",
    },
    "dotenv": {"x_suite.py": suite("answer = lambda _: os.getenv('WORD')"), ".env": "WORD=OLD"},
    "an editable package": {
        "x_suite.py": suite("sys.path.append('../lib')\nfrom shared_lib import answer"),
        "../lib/shared_lib/__init__.py": "answer = lambda _: 'OLD'",
    },
}


def last_output(finished):
    assert finished.suite["items"], finished.text
    return finished.suite["items"][-1]["output"]


@pytest.mark.parametrize("name", SIDE_DOORS)
def test_an_edit_by_a_side_door_is_seen(project, name):
    for file, text in SIDE_DOORS[name].items():
        project.write(file, text.replace("OLD", "old"))
    with project.watch() as watching:
        assert last_output(watching.next()) == "old"
        [(file, text)] = [(file, text) for file, text in SIDE_DOORS[name].items() if "OLD" in text]
        project.write(file, text.replace("OLD", "new"))
        assert last_output(watching.next()) == "new"


APPEARING = {
    "an override behind exists": ("answer = lambda _: 'new' if os.path.exists('a/b/c.txt') else 'old'", "a/b/c.txt"),
    "a listed folder": ("answer = lambda _: 'new' if list(pathlib.Path('.').glob('*.md')) else 'old'", "page.md"),
    "a failed import": (
        "try:\n    import extra\n    WORD = 'new'\nexcept ImportError:\n    WORD = 'old'\nanswer = lambda _: WORD",
        "extra.py",
    ),
    "a module that shadows a preloaded one": (
        "import httpx\nanswer = lambda _: 'old' if hasattr(httpx, 'get') else 'new'",
        "httpx.py",
    ),
}


@pytest.mark.parametrize("name", APPEARING)
def test_a_file_that_appears_is_seen_even_after_a_reuse(project, name):
    body, file = APPEARING[name]
    project.write("x_suite.py", suite(body))
    with project.watch() as watching:
        assert last_output(watching.next()) == "old"
        project.edit("x_suite.py", "ctx: 1", "ctx: True")
        assert target_calls(watching.next()) == 0
        project.write(file, "")
        if name.startswith("a module that"):  # nothing looked for this file, so only the next run can find it
            project.edit("x_suite.py", "ctx: True", "ctx: 1")
        watching.until(lambda finished: last_output(finished) == "new")


def test_a_database_is_a_dependency(project):
    import sqlite3

    database = sqlite3.connect(project.root / "words.db", isolation_level=None)
    database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (w); INSERT INTO t VALUES ('old')")
    project.write(
        "x_suite.py",
        suite(
            "import sqlite3\nanswer = lambda _: sqlite3.connect('words.db').execute('SELECT w FROM t').fetchone()[0]"
        ),
    )
    with project.watch() as watching:
        assert last_output(watching.next()) == "old"
        project.edit("x_suite.py", "ctx: 1", "ctx: True")
        assert target_calls(watching.next()) == 0
        database.execute("UPDATE t SET w = 'new'")
        watching.until(lambda finished: last_output(finished) == "new")
    database.close()


def test_depends_on_adds_what_python_cannot_see(project):
    project.write("index/a.bin", "1")
    project.write("x_suite.py", suite("answer = str").replace("concurrency=1", "depends_on=['index/*.bin']"))
    with project.watch() as watching:
        watching.next()
        for name in ("a", "b"):
            project.write(f"index/{name}.bin", "2")
            assert target_calls(watching.next()) == 1


def test_a_scorer_that_reads_what_the_target_left_behind_gets_a_fresh_call(project):
    body = "SEEN = []\ndef answer(text):\n    SEEN.append(text)\n    return text"
    project.write("x_suite.py", suite(body))
    with project.watch() as watching:
        watching.next()
        project.edit("x_suite.py", "ctx: 1", "ctx: True")
        assert target_calls(watching.next()) == 0
        project.edit("x_suite.py", "ctx: True", "ctx: bool(SEEN)")
        finished = watching.next()
    assert finished.report["verdict"] == "passed"
    assert "a scorer can see SEEN in x_suite.py" in finished.text


def test_a_variable_set_before_an_import_reaches_it_despite_the_fork_server(project):
    project.write("../site-packages/reads_env.py", "import os\nWORD = os.environ.get('WORD', 'old')")
    project.environment["PYTHONPATH"] = str(project.outside / "site-packages")
    project.write("x_suite.py", suite("import reads_env\nanswer = lambda _: reads_env.WORD"))
    with project.watch() as watching:
        assert last_output(watching.next()) == "old"
        project.edit("x_suite.py", "import reads_env", "os.environ['WORD'] = 'new'\nimport reads_env")
        assert last_output(watching.next()) == "new"
