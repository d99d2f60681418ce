"""Suites run at the same time, under limits that they share, unless that could change a result."""

import signal
from time import monotonic

import pytest

from tests.support.project import Project, wait_until
from tests.support.stand_in import error

HEAD = "import asyncio, json, os, random, sqlite3, threading, time, urllib.request\nfrom evaltui import *\n"
# A target that waits at the server, which counts what is in flight.
CALLS_SERVER = """
def answer(text):
    body = json.dumps({"model": text, "messages": []}).encode()
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()
    return "ok"
"""
JUDGE = "create_scorer('j', judge=Judge('openai/m', 'Rate.')).generate_score(Prompt(create_prompt=lambda c: c.run.id))"


@pytest.fixture
def project(tmp_path, server):
    return Project(tmp_path, server.environment)


def suite(name, items=1, gate="checks.includes('ok')", **options):
    data = f"[dict(id=f'{name}{{n}}', input='{name}') for n in range({items})]"
    return f"{name} = Suite('{name}', {data}, answer, [{gate}], **{options})\n"


def write_files(project, names, body, **options):
    for name in names:
        project.write(f"{name}_suite.py", HEAD + body + "\n" + suite(name, **options))


def run_held(project, server, requests, *flags):
    """Holds every reply until that many requests are in flight, which only suites that run at once can reach."""
    server.hold()
    with project.start("--headless", *flags) as process:
        try:
            server.wait_for_requests(requests)
        finally:
            server.release()
            output = process.communicate(timeout=60)[0]
    assert process.returncode == 0, output
    return output


def test_suites_of_many_files_run_at_once_and_are_listed_in_order(project, server):
    write_files(project, "abcdef", CALLS_SERVER)
    output = run_held(project, server, 6)
    assert [line.split()[0] for line in output.splitlines() if "_suite.py ·" in line] == list("abcdef")


def test_a_file_loads_once_for_all_its_suites(project, server):
    loads = "urllib.request.urlopen(os.environ['OPENAI_BASE_URL'] + '/chat/completions', b'{}').read()\n"
    project.write("all_suite.py", HEAD + loads + CALLS_SERVER + "".join(map(suite, "abcdef")))
    assert project.run().code == 0
    assert len(server.requests) == 1 + 6
    project.edit("all_suite.py", loads, "")
    run_held(project, server, 7 + 6)


def test_suites_that_share_a_load_start_from_the_same_random_state(project):
    body = "random.seed(1)\nanswer = lambda _: f'ok {random.random():.4f}'\n"
    project.write("all_suite.py", HEAD + body + suite("a") + suite("b"))
    assert [each["items"][0]["output"] for each in project.run().report["suites"]] == ["ok 0.1344"] * 2


def test_a_file_whose_load_makes_a_folder_loads_for_each_suite(project):
    body = "import tempfile\nhome = tempfile.TemporaryDirectory()\nanswer = lambda _: 'ok' + home.name\n"
    project.write("all_suite.py", HEAD + body + suite("a") + suite("b"))
    assert len({each["items"][0]["output"] for each in project.run().report["suites"]}) == 2


@pytest.mark.parametrize(
    ("options", "flags", "peak"), [({}, (), 32), ({"concurrency": 40}, (), 40), ({}, ("--concurrency", "3"), 3)]
)
def test_items_in_flight_are_limited_for_the_whole_run(project, server, options, flags, peak):
    project.write("all_suite.py", HEAD + CALLS_SERVER + "".join(suite(name, 45, **options) for name in "abcdef"))
    run_held(project, server, peak, *flags)
    assert (server.peak_in_flight, len(server.requests)) == (peak, 270)


def test_one_job_runs_the_suites_in_order(project, server):
    write_files(project, "cab", CALLS_SERVER, items=4)
    assert project.run("--jobs", "1").code == 0
    assert "".join(request.model for request in server.requests) == "aaaabbbbcccc"


def test_a_suite_with_concurrency_one_runs_alone(project, server):
    slow = CALLS_SERVER.replace('    return "ok"', '    time.sleep(0.02)\n    return "ok"')
    write_files(project, "acd", slow, items=30, concurrency=2)
    write_files(project, "b", slow, items=5, concurrency=1)
    assert project.run().code == 0
    order = "".join(request.model for request in server.requests)
    assert "bbbbb" in order and order.count("b") == 5


WRITERS = {
    "an appended file": "open('shared.txt', 'a').write(text)",
    "a file that is read first": "old = open('shared.txt').read(); open('shared.txt', 'w').write(old + text)",
    "two files in either order": "[open(f, 'a').write(text) for f in sorted(['shared.txt', 'x'], reverse=text < 'b')]",
}


@pytest.mark.parametrize("writer", WRITERS)
def test_suites_that_write_one_file_take_turns(project, writer):
    project.write("shared.txt", "")
    body = f"lock = threading.Lock()\ndef answer(text):\n    with lock:\n        {WRITERS[writer]}\n"
    write_files(project, "abc", body + "    time.sleep(0.03)\n    return 'ok'", items=6, concurrency=2)
    assert project.run().code == 0
    written = (project.root / "shared.txt").read_text()
    assert all(name * 6 in written for name in "abc"), written


def test_suites_that_copy_the_project_and_delete_the_copy_run_at_once(project, server):
    copies = (
        "    with tempfile.TemporaryDirectory() as folder:\n        shutil.copytree('.', folder + '/copy')\n    body ="
    )
    write_files(project, "abc", "import shutil, tempfile" + CALLS_SERVER.replace("    body =", copies))
    run_held(project, server, 3)
    assert len(server.requests) == 3


LOGS = "import logging\nlogging.basicConfig(filename='app.log', level='INFO', format='%(message)s')\n"


def test_suites_that_only_log_to_one_file_run_at_once(project, server):
    write_files(project, "abcd", LOGS + CALLS_SERVER.replace("    body =", "    logging.info(text)\n    body ="))
    run_held(project, server, 4)
    assert sorted((project.root / "app.log").read_text().split()) == list("abcd")


def test_a_suite_that_reads_a_shared_log_finds_no_line_of_another_among_its_own(project):
    body = """
def answer(text):
    for _ in range(40 if text == "a" else 15):
        logging.info(text)
        time.sleep(0.01)
    return "ok" if text != "a" or open("app.log").read().split()[-40:] == ["a"] * 40 else "mixed"
"""
    write_files(project, "abc", LOGS + body)
    assert project.run().code == 0


def test_suites_that_reset_one_database_as_they_load_take_turns(project):
    body = """
def db():
    return sqlite3.connect("shop.db", isolation_level=None)
db().executescript("drop table if exists t; create table t(owner)")
def answer(text):
    db().execute("insert into t values (?)", [text])
    time.sleep(0.03)
    return "ok" if db().execute("select distinct owner from t").fetchall() == [(text,)] else "mixed"
"""
    write_files(project, "abc", body, items=4)
    assert project.run().code == 0


def test_a_file_that_cannot_load_beside_another_loads_after_it(project):
    body = "import fcntl\nheld = open('../lock')\nfcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)\n"
    pytest.importorskip("fcntl")
    (project.outside / "lock").touch()
    write_files(project, "ab", body + "answer = lambda _: time.sleep(0.3) or 'ok'")
    assert project.run().code == 0


def test_a_providers_limit_in_flight_holds_across_suites(project, server):
    project.write("pyproject.toml", "[tool.evaltui.providers.openai]\nmax_in_flight = 3")
    write_files(project, "abc", "answer = str", items=20, gate=JUDGE)
    run_held(project, server, 3)
    assert (server.peak_in_flight, len(server.requests)) == (3, 60)


def test_requests_a_minute_are_spaced_out_across_suites(project, server):
    times, answer = [], server.answer
    server.answer = lambda request: times.append(monotonic()) or (answer(request) if callable(answer) else answer)
    project.write("pyproject.toml", "[tool.evaltui.providers.openai]\nrequests_per_minute = 600")
    write_files(project, "abc", "answer = str", items=4, gate=JUDGE)
    started = monotonic()
    assert project.run().code == 0
    assert len(times) == 12 and times[-1] - started >= 11 * 0.1  # a lower bound, which a slow machine cannot break


def test_suites_that_ask_a_judge_the_same_pay_once(project, server):
    same = JUDGE.replace("c.run.id", "c.run.id[1:]")
    write_files(project, "abcd", "answer = str", items=3, gate=same, timeout=10)
    server.hold()
    with project.start("--headless") as process:
        try:
            server.wait_for_requests(3)
            assert any("waiting for an identical request" in line for line in process.stderr)
        finally:
            server.release()
        output = process.communicate(timeout=60)[0]
    assert len(server.requests) == 3
    assert "3 live, 9 cached" in output


def test_a_suite_that_dies_while_it_asks_a_judge_holds_up_no_other(project, server):
    dies = "def answer(text):\n    threading.Thread(target=exit_when_told).start()\n    return text"
    told = "def wait_for(name):\n    while not os.path.exists(name): time.sleep(0.01)\n"
    same = JUDGE.replace("c.run.id", "'same'")
    write_files(project, "a", told + "exit_when_told = lambda: wait_for('../go') or os._exit(1)\n" + dies, gate=same)
    write_files(project, "b", told + "answer = lambda text: wait_for('../go') or text", gate=same)
    server.hold()
    with project.start("--headless") as process:
        server.wait_for_requests(1)
        (project.outside / "go").touch()
        server.wait_for_requests(2)
        server.release()
        output = process.communicate(timeout=60)[0]
    assert "a  incomplete" in output
    assert "1 of 1  judge 1 live" in output


def test_the_cap_holds_across_suites_and_retries_and_spares_hits(project, server):
    write_files(project, "abc", "answer = str", items=10, gate=JUDGE)
    server.queue(error(500), "prose")
    capped = project.run("--max-judge-calls", "12")
    assert (capped.code, len(server.requests)) == (3, 12)
    assert "--max-judge-calls" in capped.stdout
    assert (project.run("--max-judge-calls", "20").code, len(server.requests)) == (0, 32)


WAITS = {
    "a sleep": "time.sleep(600)",
    "an event": "threading.Event().wait()",
    "a busy loop": "while True: pass",
    "urllib": "urllib.request.urlopen(SILENT)",
    "httpx": "httpx.get(SILENT, timeout=600)",
    "a child process": "import subprocess, sys; subprocess.run([sys.executable, '-c', 'import time; time.sleep(600)'])",
    "its own event loop": "asyncio.run(asyncio.sleep(600))",
    "a coroutine": "await asyncio.sleep(600)",
    "a blocking call in a coroutine": "time.sleep(600) if text == 'last' else await asyncio.sleep(600)",
}


def with_cleanup(wait):
    return f"""{HEAD}
{"import httpx; httpx.Client()" if "httpx" in wait else ""}
silent = __import__("socket").create_server(("127.0.0.1", 0))
SILENT = f"http://127.0.0.1:{{silent.getsockname()[1]}}"
{"async " if "await" in wait else ""}def answer(text):
    try:
        os.mkdir(f"../started-{{text}}")
        {wait}
    finally:
        os.mkdir(f"../cleaned-{{text}}")
suite = Suite("s", [dict(input=text) for text in ("one", "two", "last")], answer, [checks.includes("ok")])
"""


def count(project, prefix):
    return len(list(project.outside.glob(f"{prefix}-*")))


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_runs_the_targets_finally_blocks(project, wait):
    project.write("a_suite.py", with_cleanup(WAITS[wait]))
    with project.start("--headless") as process:
        wait_until(lambda: count(project, "started") == 3)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert (process.returncode, count(project, "cleaned")) == (130, 3)


def test_a_newer_save_runs_the_targets_finally_blocks_before_the_next_run(project):
    project.write("a_suite.py", with_cleanup("time.sleep(600)"))
    with project.watch() as watching:
        wait_until(lambda: count(project, "started") == 3)
        body = "answer = lambda _: 'ok' * (sum('cleaned' in name for name in os.listdir('..')) == 3)\n"
        project.write("a_suite.py", HEAD + body + suite("s"))
        assert watching.next().code == 0
