"""Ways to the target that no name in its source shows."""

import os

import pytest

from tests.support.project import Project
from tests.support.reruns import before_and_after, suite_text, target_calls

TWO = "[{'input': 'a'}, {'input': 'b'}]"
WORDS = "WORD = 'OLD'\nclass Doc:\n    def __str__(self): return WORD\ndef word(): return WORD"
FORWARD = """
from typing import Optional
from pydantic import BaseModel
class Inner(BaseModel):
    word: str = 'OLD'
Alias = Optional['Inner']
class Outer(BaseModel):
    inner: Alias
answer = lambda _: Outer(inner={}).inner.word
"""

# In each, the last item's output is the word that stands for OLD.
FOLDERS = {
    "dotted_sys_path": {
        "evals/x_suite.py": suite_text(
            "sys.path.insert(0, os.path.join(HERE, '..', 'src'))\nfrom agent import answer\nHERE = HERE.parent"
        ),
        "src/agent.py": "P = open(__file__[:-8] + 'p.txt').read()\nanswer = lambda _: P",
        "src/p.txt": "OLD",
    },
    "namespace_package": {
        "x_suite.py": suite_text("def answer(_):\n    from space.inner import late\n    return late.WORD"),
        "space/inner/late.py": "from ..words import WORD",
        "space/words.py": WORDS,
    },
    "unpickled_in_the_call": {
        "x_suite.py": suite_text("import pickle, words\nanswer = lambda _: str(pickle.loads(b'cwords\\nDoc\\n(tR.'))"),
        "words.py": WORDS,
    },
    "unpickled_on_load": {
        "x_suite.py": suite_text(
            "import pickle, words\nD = pickle.loads(b'cwords\\nDoc\\n(tR.')\nanswer = lambda _: str(D)"
        ),
        "words.py": WORDS,
    },
    "named_in_a_config_file": {
        "x_suite.py": suite_text(
            "import words, yaml\nanswer = lambda _: yaml.unsafe_load((HERE / 'c.yaml').read_text())()"
        ),
        "c.yaml": "!!python/name:words.word",
        "words.py": "from pathlib import Path\nP = Path(__file__).with_name('p').read_text()\nword = lambda: P",
        "p": "OLD",
    },
    "named_in_a_setting_on_load": {
        "x_suite.py": suite_text(
            "import words, pydantic\n"
            "W = pydantic.TypeAdapter(pydantic.ImportString).validate_python((HERE / 'c').read_text())\n"
            "answer = lambda _: W"
        ),
        "c": "words:WORD",
        "words.py": WORDS,
    },
    "forward_reference_in_an_alias": {"x_suite.py": suite_text(FORWARD)},
    "shared_iterator": {
        "x_suite.py": suite_text(
            "ROWS = (w for w in ['x', 'old', 'n' + 'ew'])\n"
            "SKIPPED = list(zip(range(1 + ('OLD' < 'o')), ROWS))\n"
            "REST = list(ROWS)\nanswer = lambda _: REST[0]"
        )
    },
    "member_grows_in_place": {
        "x_suite.py": suite_text("W = []\nTABLE = {'w': W}\nTABLE['w'] += ['OLD']\nanswer = lambda _: W[0]")
    },
    "scorer_changes_the_store": {
        "x_suite.py": suite_text(
            "W = ['x']\ndef grade(ctx):\n    W.append('OLD')\n    return 1\nanswer = lambda _: W[-1]",
            data=TWO,
            scorers="[create_scorer('s').generate_score(grade)]",
        )
    },
    "one_case_affects_the_next": {
        "x_suite.py": suite_text(
            "SEEN = []\ndef answer(text):\n    SEEN.append(text)\n    return SEEN[0]",
            data="[{'input': 'OLD'}, {'input': 'b'}]",
        )
    },
    "users_method_changes_its_object": {
        "x_suite.py": suite_text(
            "class Box:\n    def put(self, w): self.w = w\nB = Box()\nB.put('OLD')\nanswer = lambda _: B.w"
        )
    },
    "loop_variable_outlives_its_loop": {"x_suite.py": suite_text("for w in ['OLD']:\n    pass\nanswer = lambda _: w")},
    "loop_changes_its_rows": {
        "x_suite.py": suite_text("R = [{}]\nfor r in R:\n    r['w'] = 'OLD'\nanswer = lambda _: R[0]['w']")
    },
    "making_the_cases_seeds_random": {
        "x_suite.py": suite_text(
            "import random\ndef make(word):\n    random.seed(word == 'n' + 'ew')\n    return [{'input': 'a'}]\n"
            "answer = lambda _: 'old' if random.random() > 0.5 else 'new'",
            data="make('OLD')",
        )
    },
    "guarded_star_import": {
        "x_suite.py": suite_text(
            "import starred\ntry:\n    from starred import *\nexcept ImportError:\n    pass\nanswer = lambda _: WORD",
            scorers="[checks.includes(starred.WORD)]",
        ),
        "starred.py": "WORD = 'OLD'",
    },
    "formatted_with_locals": {
        "x_suite.py": suite_text(
            "WORD = 'OLD'\nP = '{WORD}'.format(**locals())\nanswer = lambda _: P",
            scorers="[checks.includes(lambda run: WORD)]",
        )
    },
    "found_among_subclasses": {
        "x_suite.py": suite_text(
            "class Base: pass\nclass Sub(Base):\n    word = 'OLD'\nanswer = lambda _: Base.__subclasses__()[0].word",
            scorers="[checks.includes(lambda run: Sub.word)]",
        )
    },
    "patched_by_a_mock_that_a_scorer_names": {
        "x_suite.py": suite_text(
            "import words\nfrom unittest import mock\nfake = mock.patch('words.word', return_value='OLD').start()\n"
            "answer = lambda _: words.word()",
            scorers="[checks.excludes(lambda run: type(fake).__name__)]",
        ),
        "words.py": "def word(): return 'real'",
    },
    "too_deep_to_analyse": {
        "x_suite.py": suite_text("import deep\nanswer = lambda _: deep.W"),
        "deep.py": "W = 'OLD'" + " + ''" * 600,
    },
    "same_size_save_of_a_compiled_module": {
        "x_suite.py": suite_text("import words\nanswer = lambda _: words.WORD"),
        "words.py": WORDS + "\n#" * 2000,
    },
}
MOCK = "from unittest.mock import Mock\nsend = Mock()\ndef answer(text):\n    send(text)\n    return text"
DATABASE = (
    "import sqlite3\ndb = sqlite3.connect(':memory:')\ndb.execute('create table t(n)')\n"
    "answer = lambda text: str(db.execute('insert into t values (1)').rowcount)"
)
SINGLETON = """
class Db:
    _instance = None
    def __init__(self): self.rows = []
    @classmethod
    def get(cls):
        cls._instance = cls._instance or cls()
        return cls._instance
"""
SENDS = (
    "    def sent(self): return {}\ndef answer(text):\n    sent = Box().sent()\n    sent.append(text)\n    return text"
)
SCORED_BY_SIDE_EFFECT = {
    name: {"x_suite.py": suite_text(body, scorers=f"[create_scorer('s').generate_score(lambda ctx: {test})]  # OLD\n")}
    for name, body, test in [
        ("mock", MOCK, "send.called"),
        ("bound_method", "ROWS = {}\nget = ROWS.get\nanswer = lambda t: ROWS.setdefault('k', t)", "get('k') == 'a'"),
        (
            "global_made_by_the_call",
            "def answer(text):\n    global LAST\n    LAST = text\n    return text",
            "LAST == 'a'",
        ),
        ("singleton", SINGLETON + "answer = lambda t: Db.get().rows.append(t) or t", "len(Db.get().rows)"),
        ("private_member", "class Box:\n    _sent = []\n" + SENDS.format("self._sent"), "len(Box().sent())"),
        ("mangled_member", "class Box:\n    __sent = []\n" + SENDS.format("self.__sent"), "len(Box().sent())"),
        (
            "cached_method",
            "import functools\nclass Box:\n    @staticmethod\n    @functools.cache\n    def rows(): return []\n"
            + SENDS.format("self.rows()"),
            "len(Box().sent())",
        ),
        (
            "default_of_a_method",
            "class Box:\n    def rows(self, kept=[]): return kept\n" + SENDS.format("self.rows()"),
            "len(Box().sent())",
        ),
        (
            "default_of_a_constructor",
            "class Box:\n    def __init__(self, rows=[]): self.rows = rows\n" + SENDS.format("self.rows"),
            "len(Box().sent())",
        ),
        (
            "class_changed_under_another_name",
            "class Db:\n    last = None\ndef answer(text):\n    kind = Db\n    kind.last = text\n    return text",
            "Db.last == 'a'",
        ),
        (
            "change_that_the_scorer_undoes",
            "class Db:\n    last = None\ndef swap(kind, new):\n    old, kind.last = kind.last, new\n    return old\n"
            "answer = lambda text: swap(Db, text) or text",
            "swap(Db, None) == 'a'",
        ),
        (
            "value_of_an_enum",
            "import enum\nclass Kind(enum.Enum):\n    A = []\n"
            "answer = lambda t: (lambda v: v.append(t))(Kind.A.value) or t",
            "len(Kind.A.value)",
        ),
        (
            "logger",
            "def answer(text):\n    log = logging.getLogger('a')\n    log.disabled = True\n    return text",
            "logging.getLogger('a').disabled",
        ),
        (
            "patch",
            "from unittest import mock\nimport textwrap\nfake = mock.patch('textwrap.fill', return_value='x').start()\n"
            "answer = lambda t: textwrap.fill(t)",
            "fake.called",
        ),
        ("database", DATABASE, "len(db.execute('select * from t').fetchall())"),
    ]
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return before_and_after(Project(tmp_path_factory.mktemp("hidden")), FOLDERS | SCORED_BY_SIDE_EFFECT)


@pytest.mark.parametrize("name", FOLDERS)
def test_an_edit_on_a_hidden_path_is_seen(results, name):
    assert [each[name]["items"][-1]["output"] for each in results] == ["old", "new"]


@pytest.mark.parametrize("name", SCORED_BY_SIDE_EFFECT)
def test_a_scorer_sees_what_the_target_does_to_a_library_object(results, name):
    assert [each[name]["scores"] for each in results] == [{"s": 1}, {"s": 1}]


@pytest.mark.parametrize("listing", ["glob.glob('*/p.txt')", "list(Path().glob('*/p.txt'))"])
def test_a_file_that_a_pattern_names_is_seen_when_it_appears(project, listing):
    project.write("x_suite.py", suite_text(f"import glob\nanswer = lambda _: str(len({listing}))"))
    project.write("a/other.txt", "")
    project.run()
    project.write("a/p.txt", "")
    assert project.run("--resume").suite["items"][0]["output"] == "1"


def install(project, name, text):
    project.environment["PYTHONPATH"] = os.pathsep.join([str(project.outside / "site-packages"), *sys_path(project)])
    project.write(f"../site-packages/{name}", text)


def sys_path(project):
    return filter(None, [os.environ.get("PYTHONPATH"), str(project.outside / "editable")])


def output(finished):
    return finished.suite["items"][0]["output"]


def test_what_a_library_reads_as_the_fork_server_imports_it_is_a_dependency(project):
    install(project, "lib.py", "import os\nWORD = os.environ['WORD'] + open('lib.cfg').read()\nos.environ['SET'] = '1'")
    project.write(".env", "WORD=a")
    project.write("lib.cfg", "a")
    project.write("x_suite.py", suite_text("import lib\nanswer = lambda _: lib.WORD + os.environ['SET'] + '1'"))
    with project.watch() as watching:
        assert output(watching.next()) == "aa11"
        project.edit("x_suite.py", "ctx: 1", "ctx: True")
        assert target_calls(watching.next()) == 0
        project.edit("x_suite.py", "'1'", "'2'")
        assert output(watching.next()) == "aa12"
        project.write("lib.cfg", "b")
        assert output(watching.next()) == "ab12"
        project.edit("x_suite.py", "'2'", "'3'")
        assert output(watching.next()) == "ab13"
        project.write(".env", "WORD=b")
        assert output(watching.next()) == "bb13"


def test_a_fork_server_never_holds_the_users_code_or_runs_ahead_of_a_replaced_module(project):
    install(project, "lib.py", "import plugin\nWORD = plugin.WORD")
    project.write("../editable/plugin.py", "WORD = 'a'")
    project.write("../editable/other.py", "WORD = 'swapped'")
    project.write("x_suite.py", suite_text("import lib\nanswer = lambda _: lib.WORD"))
    with project.watch() as watching:
        assert output(watching.next()) == "a"
        for word in "bc":
            project.write("../editable/plugin.py", f"WORD = '{word}'")
            assert output(watching.next()) == word
        install(project, "plugin.py", "WORD = 'installed'")
        watching.until(lambda finished: output(finished) == "installed")
        project.edit("x_suite.py", "import lib", "import other\nsys.modules['plugin'] = other\nimport lib")
        watching.until(lambda finished: output(finished) == "swapped")


def test_a_package_installed_again_under_the_same_version_is_seen(project):
    install(project, "lib.py", "WORD = 'old'")
    install(project, "lib-1.dist-info/RECORD", "")
    project.write("x_suite.py", suite_text("import lib\nanswer = lambda _: lib.WORD"))
    project.run()
    install(project, "lib.py", "WORD = 'newer'")
    install(project, "lib-1.dist-info/RECORD", "")
    assert output(project.run("--resume")) == "newer"
