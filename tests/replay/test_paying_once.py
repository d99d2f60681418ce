"""What each kind of edit costs, counted at the server."""

import json
import socket
import threading

import pytest

from evaltui.core.settings import Settings
from evaltui.session.launch import worker_environment
from evaltui.watch.watch import Watch
from tests.replay.shop import Counter, model, notes, outputs, write_shop, write_suite
from tests.support.project import wait_until
from tests.support.stand_in import KEY, echo_key, rate_limit, raw, stall


@pytest.fixture
def paid(project, server):
    write_shop(project, server)
    return Counter(server)


def test_a_watch_pays_only_for_the_requests_that_an_edit_changed(project, paid):
    with project.watch() as watching:
        first = watching.next()
        assert (paid.new(), first.suite["target_calls"]) == (14, {"live": 14, "replayed": 0})

        project.edit("agent.py", "3 left", "none left")
        run = watching.next()
        assert (paid.new(), run.suite["target_calls"]) == (2, {"live": 2, "replayed": 12})
        assert set(notes(run)) == {None, 'sent live: messages[3].content is "none left", and was "3 left"'}

        project.edit("agent.py", "none left", "3 left")
        assert (outputs(watching.next()), paid.new()) == (outputs(first), 0)

        project.edit("agent.py", ".strip()", ".strip() + '!'")
        assert (outputs(watching.next()), paid.new()) == ([output + "!" for output in outputs(first)], 0)

        more = "Suite(name='more', data=[Case(input='hi')], target=answer, gates=[checks.includes('ok')])"
        project.edit("shop_suite.py", "suite = ", f"more = {more}\nsuite = ")
        watching.until(lambda run: len(run.report["suites"]) == 2)
        assert paid.new() == 1

        project.edit("agent.py", "Be brief.", "Be kind.")
        watching.next()
        assert paid.new() == 15


def test_resume_replays_even_after_a_run_with_an_expired_key(project, server, paid):
    first = project.run()
    server.answer = echo_key()
    assert project.run().code == 3
    paid.new()
    project.environment["PATH"] += ":/elsewhere"

    resumed = project.run("--resume")

    assert (resumed.code, outputs(resumed), paid.new()) == (0, outputs(first), 0)
    assert not any(KEY.encode() in path.read_bytes() for path in (project.root / ".evaltui").iterdir())


def test_a_plain_run_no_cache_and_a_new_watch_of_a_local_server_are_live(project, paid):
    project.run()
    paid.new()
    for flags in ([], ["--resume", "--no-cache"]):
        project.edit("agent.py", ".strip()", ".strip().strip()")
        project.run(*flags)
        assert paid.new() == 14
    with project.watch() as watching:
        assert "serve only the watch that made them" in notes(watching.next())[0]
    assert paid.new() == 14


def test_a_new_watch_replays_a_public_host_and_shows_the_age(project, server, paid):
    project.environment.update(OPENAI_BASE_URL="http://models.example.com/v1", http_proxy=server.origin)
    project.run()
    assert paid.new() == 14
    project.edit("agent.py", ".strip()", ".strip().strip()")
    with project.watch() as watching:
        run = watching.next()
    assert paid.new() == 0
    assert notes(run)[0].startswith("recorded ") and run.suite["oldest_recording_s"] > 0


def test_a_change_of_depends_on_ends_a_local_servers_recordings(project, paid):
    project.write("weights.bin", "one")
    write_suite(project, "target = lambda question: ask(question)", "depends_on=['weights.bin']")
    project.run()
    paid.new()
    project.write("weights.bin", "two")
    run = project.run("--resume")
    assert (paid.new(), notes(run)) == (1, ["sent live: a file of depends_on has changed"])


def test_a_server_in_the_suites_own_process_is_not_replayed(project, paid):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    project.environment["OPENAI_BASE_URL"] = f"http://127.0.0.1:{port}/v1"
    code = f"""
        import http.server, json, threading
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                self.rfile.read(int(self.headers["content-length"]))
                self.send_response(200)
                self.end_headers()
                message = dict(role="assistant", content="ok now")
                self.wfile.write(json.dumps(dict(choices=[dict(message=message, finish_reason="stop")])).encode())
        threading.Thread(target=http.server.HTTPServer(("127.0.0.1", {port}), Handler).serve_forever).start()
        target = lambda question: ask(question)
    """
    write_suite(project, code)
    assert project.run().code == 0
    project.edit("shop_suite.py", "ok now", "worse")
    run = project.run("--resume")
    assert (run.code, notes(run)) == (1, ["sent live: the suite's own code is the server"])


def rerun(project, *flags):
    """Run all of the code again, on what is recorded."""
    project.command("clean", "--outputs")
    return project.run("--resume", *flags)


def test_volatile_parts_do_not_make_a_request_new(project, paid):
    code = """
        import datetime, uuid
        def target(question, thread_id):
            call = uuid.uuid4().hex
            function = {"name": "f", "arguments": "{}"}
            messages = [
                {"role": "system", "content": f"It is {datetime.datetime.now().isoformat()} in {thread_id}."},
                {"role": "assistant", "tool_calls": [{"id": call, "type": "function", "function": function}]},
                {"role": "tool", "tool_call_id": call, "content": "done"},
            ]
            return ask(messages, prompt_cache_key=call, user=call)
    """
    write_suite(project, code)
    first = project.run()
    again = rerun(project)
    assert (outputs(again), paid.new()) == (outputs(first), 1)
    assert notes(again)[0].endswith("matched without thread_id and the time of day")


def test_repeats_trials_and_parallel_twins_keep_their_own_replies(project, server, paid):
    code = """
        async def after(seconds):
            await asyncio.sleep(seconds)
            return await ask_async("twin")
        async def target(question):
            delays = (0.2, 0) if os.environ.get("SWAP") else (0, 0.2)
            twice = [await ask_async(question), await ask_async(question)]
            return " ".join([*twice, *await asyncio.gather(*map(after, delays))])
    """
    write_suite(project, code, "repeat=2")
    first = project.run()
    assert paid.new() == 8
    project.environment["SWAP"] = "1"
    assert (outputs(rerun(project)), paid.new()) == (outputs(first), 0)
    assert (outputs(rerun(project, "--repeat", 3))[:2], paid.new()) == (outputs(first), 4)


def test_failures_are_not_recorded_and_give_their_place_back(project, server, paid):
    code = """
        def target(question):
            for _ in range(3):
                try:
                    return ask(question)
                except Exception:
                    pass
    """
    write_suite(project, code)
    server.queue(rate_limit(), raw(200, {"error": {"message": "overloaded"}}))
    first = project.run()
    assert (paid.new(), first.suite["target_calls"]["live"]) == (3, 3)
    again = rerun(project)
    assert (outputs(again), paid.new(), again.suite["target_calls"]["replayed"]) == (["ok 2"], 0, 1)


def test_calls_at_import_and_lazily_cached_calls_are_paid_once(project, paid):
    code = """
        import functools
        AT_IMPORT = ask("index")
        lazy = functools.cache(lambda: ask("summary"))
        target = lambda question: f"{AT_IMPORT} {lazy()}"
    """
    write_suite(project, code, "concurrency=1", cases=2)
    first = project.run()
    assert (paid.new(), first.suite["target_calls"]["live"]) == (2, 2)
    assert (outputs(rerun(project, "-k", "c1")), paid.new()) == (["ok 0 ok 1"], 0)


def test_a_worker_that_items_share_goes_live_and_says_so(project, paid):
    code = """
        import queue, threading
        jobs = queue.Queue()
        def work():
            while True:
                question, inbox = jobs.get()
                inbox.put(ask(question))
        threading.Thread(target=work, daemon=True).start()
        both = threading.Barrier(2)
        def target(question):
            both.wait()
            jobs.put((question, inbox := queue.Queue()))
            answer = inbox.get()
            both.wait()
            return answer
    """
    write_suite(project, code, cases=2)
    project.run()
    again = rerun(project)
    assert (paid.new(), again.suite["target_calls"]["live"]) == (4, 2)
    assert "thread that items share" in again.text


def test_an_agent_is_replayed_with_its_tools_run_again(project, paid):
    code = """
        def stock():
            "How many are left."
            return os.environ.get("STOCK", "3")
        agent = Agent("openai/gpt-5-mini", "Be brief.", [stock])
        target = lambda question: agent("stock?")
    """
    write_suite(project, code)
    project.run()
    assert (rerun(project).suite["items"][0]["output_text"], paid.new()) == ("ok 1", 2)
    project.environment["STOCK"] = "0"
    run = rerun(project)
    spans = [span for span in run.suite["items"][0]["spans"] if span["kind"] == "model"]
    assert (paid.new(), [span["replayed"] for span in spans]) == (1, [True, False])
    assert spans[0]["usage"]["input_tokens"] == 90 and 'is "0", and was "3"' in spans[1]["note"]


@pytest.mark.parametrize(
    ("code", "seconds"),
    [
        ("target = lambda question: ask('a') + ask('b')", 200),
        ("async def target(question): return ''.join(await asyncio.gather(ask_async('a'), ask_async('b')))", 100),
        ("target = lambda question: ''.join(Pool(2).map(ask, 'ab'))", 100),
        ("target = lambda question: ''.join(Pool(1).map(ask, 'ab'))", 200),
        ("target = Agent('openai/gpt-5-mini', 'Be brief.')", 100),
    ],
)
def test_replay_adds_the_recorded_time_back(project, server, paid, code, seconds):
    write_suite(project, f"from concurrent.futures import ThreadPoolExecutor as Pool\n{code}")
    project.run("--record", "calls.jsonl")
    header, *calls = map(json.loads, (project.root / "calls.jsonl").read_text().splitlines())
    for index, call in enumerate(calls):  # as if each had taken 100 s
        call["reply"]["duration_ms"], call["start_ms"] = 100_000, index * (seconds - 100) * 1000
    project.write("calls.jsonl", "\n".join(map(json.dumps, [header, *calls])))

    assert project.run("--replay", "calls.jsonl").suite["items"][0]["duration_ms"] // 100_000 == seconds / 100
    assert "no result within" in project.run("--replay", "calls.jsonl", "--timeout", 90).suite["items"][0]["error"]


def test_calls_that_no_longer_overlap_add_up(project, server, paid):
    write_suite(project, "async def target(question): return ''.join(await asyncio.gather(*map(ask_async, 'ab')))")
    project.run("--record", "calls.jsonl")
    header, *calls = map(json.loads, (project.root / "calls.jsonl").read_text().splitlines())
    for call in calls:
        call["reply"]["duration_ms"] = 100_000
    project.write("calls.jsonl", "\n".join(map(json.dumps, [header, *calls])))
    project.edit(
        "shop_suite.py",
        "await asyncio.gather(*map(ask_async, 'ab'))",
        "[await asyncio.create_task(ask_async(x)) for x in 'ab']",
    )
    assert project.run("--replay", "calls.jsonl").suite["items"][0]["duration_ms"] // 100_000 == 2


SAVED = """
    # save 0
    def mark(kind):
        pathlib.Path(os.environ["MARKS"], f"{kind} {os.urandom(8).hex()}").touch()
    judge = create_scorer(id="tone", judge=Judge("openai/gpt-5-mini", "Rate it.")).generate_score(
        Prompt(create_prompt=lambda ctx: ctx.run.output_text)
    )
"""
SYNC = """
    def target(question):
        try:
            mark("began")
            return ask(question)
        finally:
            mark("ended")
"""
ASYNC = SYNC.replace("def target", "async def target").replace("ask(", "await ask_async(")


@pytest.fixture
def marks(project):
    """Counts the marks of one kind that targets have left."""
    folder = project.outside / "marks"
    folder.mkdir()
    project.environment["MARKS"] = str(folder)
    return lambda kind: len(list(folder.glob(f"{kind} *")))


@pytest.mark.parametrize("target", [SYNC, ASYNC])
def test_five_saves_during_a_run_cost_nothing_more(project, server, paid, marks, target):
    write_suite(project, SAVED + target, "gates=[judge]", cases=8)
    server.hold()
    with project.watch() as watching:
        server.wait_for_requests(8)
        for save in range(1, 6):
            project.edit("shop_suite.py", f"# save {save - 1}", f"# save {save}")
            wait_until(lambda: marks("began") == 8 * (save + 1))  # noqa: B023
        server.release()
        run = watching.next()
        wait_until(lambda: marks("ended") == 48)
    assert (run.code, paid.new()) == (0, 16)


def test_a_save_lets_the_judges_requests_finish(project, server, paid, marks):
    def hold_the_judge(request):
        if request.instructions == "Rate it.":
            wait_until(lambda: marks("began") >= 4)
        return model(request)

    server.answer = hold_the_judge
    write_suite(project, SAVED + SYNC, "gates=[judge]", cases=2)
    with project.watch() as watching:
        server.wait_for_requests(4)
        project.edit("shop_suite.py", "return ask(question)", "return str(ask(question))")
        assert (watching.next().code, paid.new()) == (0, 4)


def test_a_hung_request_holds_up_neither_a_rerun_nor_ctrl_c(project, server, paid, marks):
    write_suite(project, SAVED + SYNC, cases=2)
    server.queue(stall(), stall())
    with project.watch() as watching:
        server.wait_for_requests(2)
        project.edit("shop_suite.py", "ask(question)", "ask(question + '?')")
        assert (watching.next().code, marks("ended")) == (0, 2)
    assert (watching.process.returncode, marks("ended")) == (130, 4)


def test_the_old_runs_clean_up_does_not_delete_the_new_runs_file(project, server, paid, marks):
    code = """
    def target(question):
        mark("began")
        scratch = pathlib.Path(os.environ["MARKS"], question)
        try:
            scratch.write_text("kept")
            answer = ask(question)
            while len(list(scratch.parent.glob("ended *"))) < 2:
                time.sleep(0.01)
            return answer + scratch.read_text()
        finally:
            scratch.unlink()
            mark("ended")
    """
    write_suite(project, SAVED + code, cases=2)
    server.hold()
    with project.watch() as watching:
        server.wait_for_requests(2)
        project.edit("shop_suite.py", "# save 0", "# save 1")
        wait_until(lambda: marks("began") == 4)
        server.release()
        assert (watching.next().code, paid.new()) == (0, 2)


@pytest.fixture
def watch(project, server, paid, monkeypatch):
    """A watch in this process, so that a test can pause it and see its jobs. `serve()` starts it."""
    monkeypatch.chdir(project.root)
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    watch = Watch(Settings(), worker_environment())
    thread = threading.Thread(target=watch.serve)
    watch.serve = thread.start
    yield watch
    watch.stop()
    thread.join()


def outputs_at_the_end(watch):
    wait_until(lambda: watch.state.verdict == "passed" and not watch.state.running)
    return [item.output for item in watch.state.suite("shop").items]


def test_a_save_while_the_file_loads_lets_its_request_finish(project, server, paid, watch):
    write_suite(project, "# save 0\nINDEX = ask('index')\ntarget = lambda question: INDEX")
    server.hold()
    watch.serve()
    server.wait_for_requests(1)
    [job] = watch.session.scheduler.jobs.values()
    project.edit("shop_suite.py", "# save 0", "# save 1")
    wait_until(lambda: job.over)
    server.release()
    assert (outputs_at_the_end(watch), paid.new()) == (["ok 0"], 1)


@pytest.mark.parametrize("arguments", ["", "fixture=list"])
def test_a_pause_lets_the_requests_in_flight_finish(project, server, paid, watch, arguments):
    write_suite(project, "# save 0\ntarget = lambda question: ask(question)", arguments, cases=2)
    server.hold()
    watch.serve()
    server.wait_for_requests(2)
    watch.set_paused(True)
    wait_until(lambda: not watch.state.running)
    project.edit("shop_suite.py", "# save 0", "# save 1")
    watch.set_paused(False)
    server.release()
    assert (sorted(outputs_at_the_end(watch)), paid.new()) == (["ok 0", "ok 1"], 2)


@pytest.mark.parametrize("target", ["lambda question: ask(question)", "Agent('openai/gpt-5-mini', 'Be brief.')"])
def test_the_cost_that_a_gateway_states_counts_live_and_replayed(project, server, paid, target):
    choice = {"message": {"role": "assistant", "content": "ok"}, "finish_reason": "stop"}
    body = {"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
    server.answer = raw(200, body, {"x-litellm-response-cost": "0.25"})
    write_suite(project, f"target = {target}")
    live, replayed = project.run().suite, rerun(project).suite
    assert [(suite["cost"]["target"], suite["items"][0]["cost"]) for suite in (live, replayed)] == [
        (0.25, 0.25),
        (0, 0.25),
    ]
