import shutil
import sqlite3
from contextlib import closing

from evaltui.store.judge_cache import JudgeCache

SUITE = """
from evaltui import Judge, Suite, scorers
judge = Judge("openai/m", base_url="{url}", api_key="none")
suite = Suite(data=[dict(input=n) for n in "abc"], target=str, scorers=[scorers.judge("Is it right?", model=judge)])
"""


def rows_in_a_copy(database, table):
    copy = shutil.copy(database, database.parent.parent)
    with closing(sqlite3.connect(copy)) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_each_file_is_whole_by_itself_after_a_run(project, server):
    server.answer = lambda request: {"reason": "fine", "verdict": "yes"}
    project.write("a_suite.py", SUITE.format(url=server.url))
    finished = project.run()
    assert finished.code == 0, finished.text
    store = project.root / ".evaltui"
    assert rows_in_a_copy(store / "judgements.db", "replies") == 3
    assert rows_in_a_copy(store / "outputs.db", "answers") == 3
    assert rows_in_a_copy(store / "history.db", "runs") == 1


def test_a_file_is_whole_though_another_run_has_it_open(tmp_path):
    with closing(JudgeCache(str(tmp_path), print)) as other:
        other.put("one", "reply")
        with closing(JudgeCache(str(tmp_path), print)) as cache:
            cache.put("two", "reply")
        assert rows_in_a_copy(tmp_path / ".evaltui/judgements.db", "replies") == 2
