import shutil
import threading

import pytest

from evaltui.core.settings import Settings
from evaltui.session.launch import worker_environment
from evaltui.watch.watch import Watch
from tests.support.project import wait_until
from tests.support.reruns import target_calls


def suite(name, body="answer = str", scorer="checks.includes('a')", cases="'a'"):
    data = f"[{{'id': text, 'input': text}} for text in [{cases}]]"
    return f"from evaltui import *\n{body}\nsuite = Suite('{name}', {data}, answer, [{scorer}])\n"


JUDGED = (
    "create_scorer('j', judge=Judge('openai/m', 'Rate.'))"
    ".generate_score(Prompt(create_prompt=lambda ctx: ctx.run.output_text))"
)


def names(finished):
    return [each["name"] for each in finished.report["suites"]]


def ran(finished):
    return [line.split()[0] for line in finished.text.splitlines() if "_suite.py ·" in line]


def test_only_the_suites_that_use_a_file_rerun(project):
    project.write("one_suite.py", suite("one", "from agent import answer"))
    project.write("two_suite.py", suite("two", "answer = lambda _: open('two.txt').read()"))
    project.write("agent.py", "from util import answer")
    project.write("util.py", "answer = str")
    project.write("two.txt", "a")
    with project.watch() as watching:
        assert ran(watching.next()) == ["one", "two"]
        project.write("unused.py", "")
        project.write(".env", "UNUSED=1")
        project.write("two.txt", "a")
        project.write("util.py", "answer = str.upper")
        finished = watching.next()
        assert (ran(finished), names(finished)) == (["one"], ["one", "two"])
        assert "util.py changed" in finished.text
        with (project.root / "two.txt").open("a") as file:
            file.write("b")
        assert ran(watching.next()) == ["two"]


def test_suite_files_come_and_go(project):
    project.write("one_suite.py", suite("one"))
    with project.watch() as watching:
        watching.next()
        project.write("deep/er/two_suite.py", suite("two"))
        watching.until(lambda finished: names(finished) == ["two", "one"])
        (project.root / "one_suite.py").rename(project.root / "first_suite.py")
        assert watching.until(lambda finished: "first_suite.py" in finished.text).code == 0
        shutil.rmtree(project.root / "deep")
        watching.until(lambda finished: names(finished) == ["one"])
        project.write("first_suite.py", suite("uno") + "more = Suite('dos', suite.data, str, suite.gates)")
        watching.until(lambda finished: names(finished) == ["uno", "dos"])


def test_a_suite_file_that_is_deleted_and_written_again_keeps_its_outputs(project):
    project.write("one_suite.py", suite("one"))
    with project.watch() as watching:
        watching.next()
        (project.root / "one_suite.py").unlink()
        watching.until(lambda finished: not names(finished))
        project.write("one_suite.py", suite("one"))
        assert target_calls(watching.until(names)) == 0


def test_a_suite_file_that_is_deleted_before_its_worker_has_exited_is_forgotten(project):
    body = "import atexit, threading\natexit.register(threading.Event().wait, 2)\nanswer = str"
    project.write("one_suite.py", suite("one", body))
    with project.watch() as watching:
        watching.next()
        (project.root / "one_suite.py").unlink()
        assert not names(watching.next())


def test_links_and_folders_above_a_file_are_followed_when_they_are_replaced(project):
    def saved(version):
        watching.until(lambda finished: finished.suite["items"][0]["output"] == version)

    def link(name, target):
        (project.outside / "link").symlink_to(target)
        (project.outside / "link").replace(project.root / name)

    for version in "123":
        project.write(f"v{version}/a/b/p.txt", version)
    link("current", "v1")
    body = "from pathlib import Path\nanswer = lambda _: Path('current/a/b/p.txt').resolve().read_text()"
    project.write("evals/one_suite.py", suite("one", body))
    with project.watch("evals") as watching:
        saved("1")
        link("current", "v2")
        saved("2")
        (project.root / "v2/a").rename(project.outside / "away")
        (project.root / "v3/a").rename(project.root / "v2/a")
        saved("3")
        project.write("v2/a/b/p.txt", "4")
        saved("4")


def test_a_name_clash_ends_when_either_suite_is_renamed(project):
    project.write("a_suite.py", suite("same"))
    project.write("b_suite.py", suite("same"))
    with project.watch() as watching:
        assert watching.next().code == 2
        project.write("a_suite.py", suite("other"))
        assert names(watching.until(lambda finished: finished.code == 0)) == ["other", "same"]


@pytest.mark.parametrize("broken", ["def (", "import missing_module", "import os; os._exit(1)"])
def test_a_broken_save_shows_its_error_and_the_next_recovers_for_free(project, broken):
    project.write("one_suite.py", suite("one", "from agent import answer"))
    project.write("agent.py", "answer = str")
    with project.watch() as watching:
        watching.next()
        project.write("agent.py", broken)
        finished = watching.next()
        assert (finished.code, finished.report["verdict"], names(finished)) == (2, None, ["one"])
        project.write("agent.py", "answer = str")
        finished = watching.next()
        assert (finished.code, target_calls(finished)) == (0, 0)


def test_a_suite_that_never_loaded_recovers_when_its_missing_file_appears(project):
    project.write(
        "one_suite.py",
        suite("one", "import pathlib; TEXT = pathlib.Path('p.txt').read_text(); answer = lambda _: TEXT"),
    )
    with project.watch() as watching:
        assert watching.next().code == 2
        project.write("p.txt", "a")
        assert watching.next().code == 0


def test_a_folder_that_is_replaced_as_in_a_branch_switch_is_still_followed(project):
    project.write("one_suite.py", suite("one", "answer = lambda _: open('data/7.txt').read()"))
    project.write("data/7.txt", "first")
    with project.watch() as watching:
        watching.next()
        shutil.rmtree(project.root / "data")
        for number in range(300):
            project.write(f"data/{number}.txt", "second")
        watching.until(lambda finished: finished.suite["items"][0]["output"] == "second")
        project.write("data/7.txt", "third")
        watching.until(lambda finished: finished.suite["items"][0]["output"] == "third")


def test_a_folder_that_is_made_before_its_file_is_followed(project):
    target = "import os\nanswer = lambda _: str(os.path.exists('data/late/p.txt'))"
    project.write("evals/one_suite.py", suite("one", target))
    project.write("evals/two_suite.py", suite("two"))
    with project.watch("evals") as watching:
        watching.next()
        (project.root / "data/late").mkdir(parents=True)
        project.write("evals/two_suite.py", suite("two", cases="'ab'"))
        assert ran(watching.next()) == ["two"]  # so the watcher has seen the folders, with no file in them
        project.write("data/late/p.txt", "")
        assert watching.next().suite["items"][0]["output"] == "True"


WRITERS = {
    "a counter": "os.listdir('.'); open('n.txt', 'a+').write('x'); open(os.urandom(4).hex(), 'w')",
    "a database": "sqlite3.connect('n.db').executescript('create table if not exists t(n); insert into t values (1)')",
    "a subprocess": "os.system('echo x >> new.txt')",
}


@pytest.mark.parametrize("name", WRITERS)
def test_files_that_suites_write_cause_no_loop(project, name):
    project.write("n.txt", "")
    body = f"import os, sqlite3\ndef answer(text):\n    {WRITERS[name]}\n    return text"
    project.write("one_suite.py", suite("one", body))
    project.write("two_suite.py", suite("two", body))
    with project.watch() as watching:
        assert watching.next().code == 0  # a round ends only when nothing is left to rerun


def test_a_function_step_that_opens_a_connection_is_flagged(project, server):
    post = f"__import__('httpx').post('{server.url}/chat/completions')"
    step = f"create_scorer('sly').generate_score(lambda ctx: bool({post}))"
    project.write("one_suite.py", suite("one", scorer=step))
    finished = project.run()
    assert finished.suite["items"][0]["results"]["sly"]["steps"][0]["used_network"]
    assert "network" in finished.stdout


def test_a_save_during_a_run_supersedes_it_and_keeps_finished_calls(project, server):
    slow = "import time\ndef answer(text):\n    time.sleep(0.01)\n    return text"
    project.write("one_suite.py", suite("one", slow, JUDGED, "'a', 'b'"))
    server.hold()
    with project.watch() as watching:
        server.wait_for_requests(2)
        project.edit("one_suite.py", "Rate.", "Rate it.")
        server.wait_for_requests(4)
        server.release()
        finished = watching.next()
    assert (finished.code, target_calls(finished)) == (0, 0)


@pytest.fixture
def watch(project, server, monkeypatch):
    project.write("one_suite.py", suite("one", scorer=JUDGED, cases="'a', 'b'"))
    monkeypatch.chdir(project.root)
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    watch = Watch(Settings(), worker_environment())
    thread = threading.Thread(target=watch.serve)
    thread.start()
    next_result(watch, None)
    yield watch
    watch.stop()
    thread.join()


def next_result(watch, before):
    def ended():
        latest = watch.state.suite("one")
        return latest if latest is not before and not watch.state.running else None

    return wait_until(ended)


def test_nothing_is_spent_during_a_pause_and_one_run_follows(project, server, watch):
    before = watch.state.suite("one")
    watch.set_paused(True)
    for number in range(5):
        project.edit("one_suite.py", "Rate.", f"Rate. {number}")
    wait_until(lambda: before.stale)
    assert (len(server.requests), watch.state.verdict) == (2, None)
    watch.rerun()
    after = next_result(watch, before)
    assert (len(server.requests), after.verdict, after.previous) == (4, "passed", before)


def test_ending_a_pause_runs_what_was_saved_meanwhile(project, watch):
    before = watch.state.suite("one")
    watch.set_paused(True)
    project.edit("one_suite.py", "'b'", "'c'")
    wait_until(lambda: before.stale)
    watch.set_paused(False)
    assert [item.reused for item in next_result(watch, before).items] == [True, False]


@pytest.mark.parametrize(
    ("arguments", "reused", "requests"),
    [
        ({}, [False, False], 2),
        ({"fresh_judge": True}, [False, False], 4),
        ({"items": ["b"]}, [True, False], 2),
        ({"items": ["b"], "fresh_judge": True}, [True, False], 3),
    ],
)
def test_a_rerun_on_request_is_as_fresh_as_asked(server, watch, arguments, reused, requests):
    before = watch.state.suite("one")
    watch.rerun(["one"], **arguments)
    assert ([item.reused for item in next_result(watch, before).items], len(server.requests)) == (reused, requests)


def test_a_cancelled_run_is_incomplete(server, watch):
    before = watch.state.suite("one")
    server.hold()
    watch.rerun(fresh_judge=True)
    server.wait_for_requests(3)
    watch.cancel()
    after = next_result(watch, before)
    assert (after.verdict, after.reasons()) == (None, ["cut short after 0 of 2 items: cancelled"])
