"""`--record` and `--replay`, and the caps on live requests."""

import json
import subprocess
import sys

import pytest

from tests.replay.shop import Counter, outputs, write_shop, write_suite
from tests.support.stand_in import KEY, Reply, echo_key

FILE = "recorded/calls.jsonl"
JUDGED = """
    judge = create_scorer(id="tone", judge=Judge("openai/gpt-5-mini", "Rate it.")).generate_score(
        Prompt(create_prompt=lambda ctx: ctx.run.output_text)
    )
    def target(question):
        try:
            return ask(question)
        except Exception:
            return "ok, sorry"
"""


@pytest.fixture
def paid(project, server):
    write_shop(project, server)
    return Counter(server)


def without_keys(project):
    project.command("clean")
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY"):
        del project.environment[name]


def recorded(project):
    return [json.loads(line) for line in (project.root / FILE).read_text().splitlines()[1:]]


def test_a_file_replays_the_target_and_a_cached_judge_with_no_key(project, paid):
    write_suite(project, JUDGED, "gates=[judge]", cases=3)
    project.run()
    first = project.run("--resume", "--record", FILE)
    assert paid.new() == 6
    text = (project.root / FILE).read_text()
    assert KEY not in text and str(project.root) not in text
    order = [(call["owner"]["case"], call["caller"]) for call in recorded(project)]
    assert order == [(f"c{n}", caller) for n in range(3) for caller in ("target", "tone")]
    without_keys(project)

    run = project.run("--replay", FILE, "--markdown", "report.md", "--junit", "report.xml")

    assert (run.code, outputs(run), paid.new()) == (0, outputs(first), 0)
    assert (run.report["run"]["replay"], run.suite["target_calls"]) == (FILE, {"live": 0, "replayed": 3})
    for report in (run.text, *((project.root / name).read_text() for name in ("report.md", "report.xml"))):
        assert "replay" in report.lower() and "calls.jsonl" in report


def test_a_miss_is_the_items_error_even_if_the_agent_catches_it(project, paid):
    write_suite(project, JUDGED, "gates=[judge]")
    project.run("--record", FILE)
    paid.new()
    project.edit("shop_suite.py", "ask(question)", "ask(question + '!')")
    run = project.run("--replay", FILE)
    assert (run.code, paid.new()) == (3, 0)
    assert 'messages[0].content is "hello 0!", and was "hello 0"' in run.suite["items"][0]["error"]

    project.edit("shop_suite.py", "ask(question + '!')", "ask(question)")
    project.edit("shop_suite.py", "Rate it.", "Rate it well.")
    run = project.run("--replay", FILE)
    assert (run.code, paid.new()) == (3, 0)
    assert 'instructions is "Rate it well."' in run.suite["items"][0]["results"]["tone"]["error"]


def test_a_miss_that_the_file_catches_as_it_loads_fails_the_load(project, paid):
    write_suite(project, JUDGED)
    project.run("--record", FILE)
    write_suite(project, JUDGED + "    target('at import')")
    run = project.run("--replay", FILE)
    assert (run.code, paid.new()) == (2, 1) and "has no reply" in run.suite["error"]


def test_a_simulated_user_is_recorded_and_counted_apart(project, server, paid):
    server.answer = lambda request: {"message": f"hi {request.number}", "done": True} if request.schema else "ok"
    project.write(
        "shop_suite.py",
        """
        from evaltui import Case, SimulatedUser, Suite, checks
        from client import ask
        user = SimulatedUser("openai/gpt-5-mini")
        suite = Suite(data=[Case(goal="Hi")], user=user, target=lambda text: ask(text), gates=[checks.includes("ok")])
        """,
    )
    first = project.run("--record", FILE, "--max-judge-calls", 0)
    assert (first.code, first.suite["simulator_calls"], paid.new()) == (0, {"live": 1, "replayed": 0}, 2)
    without_keys(project)
    assert (project.run("--replay", FILE).code, paid.new()) == (0, 0)


def test_shards_share_a_file_and_only_what_a_run_redid_leaves_it(project, server, paid):
    shards = [project.start("--headless", "--shard", f"{n}/3", "--record", FILE) for n in (1, 2, 3)]
    assert [shard.communicate() and shard.returncode for shard in shards] == [0, 0, 0]
    assert (len(recorded(project)), project.run("--replay", FILE).code, paid.new()) == (14, 0, 14)

    before, answer, server.answer = recorded(project), server.answer, echo_key()
    project.run("--record", FILE)
    assert recorded(project) == before

    server.answer = answer
    project.edit("shop_suite.py", "range(12)", "range(3)")
    project.run("--record", FILE)
    assert len(recorded(project)) == 5


def test_a_leaked_key_stays_out_of_the_file_and_still_fails_its_gate(project, server, paid):
    server.answer = lambda request: f"ok {request.key}"
    gate = "create_scorer(id='leak').generate_score(lambda ctx: os.environ['OPENAI_API_KEY'] not in ctx.run.output)"
    write_suite(project, JUDGED, f"gates=[{gate}]")
    assert project.run("--record", FILE).code == 1
    assert KEY not in (project.root / FILE).read_text()
    without_keys(project)
    assert project.run("--replay", FILE).code == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--replay", "none.jsonl"], "Make it with --record none.jsonl"),
        (["--record", "agent.py"], "is not a file that --record wrote"),
        (["--replay", "merged.jsonl"], "merged.jsonl:2 cannot be read"),
        (["--replay", "merged.jsonl", "--resume"], "cannot go with --resume"),
        (["--record", FILE, "--rescore"], "never calls the target"),
        (["--max-cost", "nan"], "--max-cost must be 0 or more"),
    ],
)
def test_a_wrong_flag_or_file_costs_nothing(project, paid, flags, message):
    project.write("merged.jsonl", '{"evaltui_recording":1}\n<<<<<<< HEAD\n')
    run = project.run(*flags)
    assert (run.code, paid.new()) == (2, 0) and message in run.stderr


def test_max_calls_covers_every_suite_target_and_judge(project, paid):
    write_suite(project, JUDGED, "gates=[judge]", cases=6)
    project.write("other_suite.py", (project.root / "shop_suite.py").read_text().replace("'shop'", "'other'"))
    run = project.run("--max-calls", 7)
    assert (run.code, paid.new()) == (3, 7) and "Raise --max-calls" in run.text
    assert "ok, sorry" not in [item["output"] for suite in run.report["suites"] for item in suite["items"]]
    assert (project.run("--resume").code, paid.new()) == (0, 17)
    project.command("clean", "--outputs")
    assert project.run("--resume", "--max-calls", 0).code == 0


def test_max_cost_stops_at_the_cap_and_at_an_unknown_price(project, server, paid):
    project.write("pyproject.toml", '[tool.evaltui.prices]\n"gpt-5-mini" = {input = 1, output = 0}')
    server.answer = Reply("ok", input_tokens=1_000_000)
    write_suite(project, JUDGED, "concurrency=1", cases=6)
    run = project.run("--max-cost", 2.5)
    assert (run.code, paid.new()) == (3, 3) and "Raise --max-cost" in run.text

    project.edit("client.py", "gpt-5-mini", "home-made")
    run = project.run("--max-cost", 2.5)
    assert (run.code, paid.new()) == (3, 0) and "home-made has no known price" in run.text


@pytest.mark.parametrize("target", ["target = lambda q: ask(q)", "async def target(q): return await ask_async(q)"])
def test_a_providers_limits_hold_for_the_users_own_client(project, server, paid, target):
    project.write("pyproject.toml", "[tool.evaltui.providers.openai]\nmax_in_flight = 2")
    write_suite(project, target, cases=8)
    server.hold()
    with project.start("--headless") as process:
        server.wait_for_requests(2)
        server.release()
        process.communicate()
    assert (process.returncode, paid.new(), server.peak_in_flight) == (0, 8, 2)


def python(project, *arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=project.root, env=project.environment, capture_output=True, text=True, timeout=60
    )


def test_run_evals_records_replays_and_keeps_to_a_cap(project, paid):
    write_suite(project, JUDGED, "gates=[judge]", cases=2)
    script = "import evaltui, shop_suite; print(evaltui.run_evals_sync(shop_suite.suite, cache=False, {}).verdict)"
    for option, verdict, calls in [
        (f"record={FILE!r}", "passed", 4),
        (f"replay={FILE!r}", "passed", 0),
        ("max_calls=3", "None", 3),
    ]:
        finished = python(project, "-c", script.format(option))
        assert (finished.stdout.strip(), paid.new()) == (verdict, calls), finished.stderr
    assert (project.run("--replay", FILE).code, paid.new()) == (0, 0)


def test_pytest_records_and_replays(project, paid):
    finished = python(project, "-m", "pytest", "--evaltui-record", FILE)
    assert (finished.returncode, paid.new()) == (0, 14), finished.stdout
    without_keys(project)
    finished = python(project, "-m", "pytest", "--evaltui-replay", FILE)
    assert (finished.returncode, paid.new()) == (0, 0) and f"replay of {FILE}" in finished.stdout
