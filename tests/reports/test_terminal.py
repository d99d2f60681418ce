import io
import re
import subprocess
import sys

import pytest
from msgspec.structs import replace

from evaltui.analysis.comparison import compare_runs, compare_suites
from evaltui.analysis.pricing import use_prices
from evaltui.core.settings import Price
from evaltui.reports.comparison import print_comparison
from evaltui.reports.progress import Progress
from evaltui.reports.terminal import print_plan, print_summary, suite_failure_text
from evaltui.reports.trace import print_item
from evaltui.results.events import ItemProgress
from evaltui.results.suite_state import SuiteState
from tests.support import states
from tests.support.states import gate, run, suite_of_scores, threshold, tracked


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.delenv("FORCE_COLOR", raising=False)


def summary(state, stream=None, **options):
    stream = stream or io.StringIO()
    print_summary(state, stream, **options)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("state", "last_line"),
    [
        (run(suite_of_scores(gate(), [1])), "PASSED  every gate and threshold held"),
        (run(suite_of_scores(gate(), [1]), filter="c"), 'PASSED  .*only items that match -k "c"'),
        (run(suite_of_scores(gate(), [1, 0])), "FAILED  gate gate missed on 1 of 2"),
        (run(suite_of_scores(threshold(), [0.5])), "SCORED  warning.*tone 0.50 is under 0.70"),
        (run(suite_of_scores(threshold(), [0.5]), strict=True), "SCORED  --strict fails"),
        (run(suite_of_scores(threshold(), [0.5, states.errored()])), "INCOMPLETE  .*1 item had an error"),
        (run(suite_of_scores(gate(), [1]), states.unloaded_suite()), "INCOMPLETE  broken: the suite did not load"),
        (run(suite_of_scores(gate(), [1]), interrupted=True), "INTERRUPTED"),
        (run(suite_of_scores(tracked(), [1])), "NO VERDICT  scores are tracked only"),
        (states.shard_of(run(suite_of_scores(threshold(), [0, 1])), 1, 2), "PARTIAL  .*shard 1/2"),
        (run(), "NOTHING RAN  no suite was found"),
        (run(suite_of_scores(gate(), []), filter="typo"), 'NOTHING RAN  no item matches -k "typo"'),
    ],
)
def test_the_last_line_is_the_verdict(state, last_line):
    assert re.match(last_line, summary(state).splitlines()[-1])


def test_a_regression_that_fails_the_run_is_its_verdict():
    before, after = (run(suite_of_scores(threshold(), [score] * 8)) for score in (1, 0.8))
    comparison = compare_runs(before, after)
    assert summary(after, comparison=replace(comparison, enforced=True)).endswith(
        "FAILED  tone regressed by 0.2, to 0.80\n"
    )
    assert summary(after, comparison=comparison).splitlines()[-1].startswith("PASSED")


def test_scorers_show_their_coverage_calls_and_cost():
    use_prices({"openai/x": Price(1000, 1000)})
    text = summary(states.varied_run())
    assert re.search(r"✗ gate +gate +0.67 +3 of 5 +judge 0 +missed on 1, 1 not scorable\n", text)
    assert re.search(
        r"mean ≥ 0.70 +0.50 +\[.*\] +2 of 5 +judge 2 live, 0 cached +too close to call \(.*\), 1 error", text
    )
    assert "judge 160 tokens in, 40 out, $0.2000 · 1 output reused" in text
    assert "the judge replied: plain" in text
    assert ">    2 | def (" in text
    use_prices({})
    assert "$" not in summary(states.varied_run())


def test_a_mean_never_rounds_across_its_bound():
    assert re.search(r"mean ≥ 0.70 +0.699 ", summary(run(suite_of_scores(threshold(), [0.699]))))


def test_scripted_judges_and_hidden_calls_are_labelled():
    result = states.scored(1, steps=[states.step(used_network=True)])
    text = summary(run(suite_of_scores(tracked(scripted=True), [result])))
    assert "(scripted)" in text
    assert "used the network" in text


def test_failures_are_bounded_and_equal_errors_are_one():
    text = summary(run(suite_of_scores(gate(), [0] * 500 + [states.errored()] * 500), id=7))
    assert "490 more failing items; see `evaltui show 7`" in text
    assert text.count("KeyError") == 1
    assert "on 500 items" in text
    assert len(text.splitlines()) < 70


def test_only_details_some_suites_and_judges_all():
    text = summary(run(suite_of_scores(gate(), [0], name="a"), suite_of_scores(gate(), [1], name="b")), only=["b"])
    assert "a_suite.py" not in text
    assert "b_suite.py" in text
    assert text.splitlines()[-1].startswith("FAILED  a:")


def test_a_terminal_gets_colour_and_whole_reasons_in_80_columns(monkeypatch):
    reason = " ".join(f"word{number}" for number in range(40))
    state = run(suite_of_scores(gate(), [states.scored(0, reason)]))
    assert "\x1b[1;31mFAILED" in summary(state, Terminal())
    monkeypatch.setenv("NO_COLOR", "1")
    text = summary(state, Terminal())
    assert "\x1b" not in text
    assert max(map(len, text.splitlines())) <= 80
    assert reason in " ".join(text.split())


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_a_stream_that_is_not_utf8_gets_what_it_can_hold(encoding):
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    print_summary(states.varied_run("東京"), stream)
    assert b"mean >= 0.70" in stream.buffer.getvalue()
    assert rb"\u6771" in stream.buffer.getvalue()


def test_a_pipe_loads_no_heavy_library():
    probe = (
        "import sys, evaltui.reports.terminal, evaltui.reports.publish, evaltui.reports.progress;"
        "assert not {'rich', 'pydantic', 'asyncio', 'httpx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", probe], check=True)


def test_a_dry_run_counts_judge_calls():
    steps = {"analyze": "prompt", "generate_score": "function", "generate_reason": "prompt"}
    plan = states.suite([gate(), threshold(steps=steps)], [], unfinished=list("abcdefghij")).plan
    stream = io.StringIO()
    print_plan(run(SuiteState(plan)), stream)
    assert re.search(r"gate +10 items +0 judge calls", stream.getvalue())
    assert stream.getvalue().endswith("10 items, up to 20 judge calls before retries; nothing was called\n")


def test_a_trace_holds_everything_unshortened():
    text = "x" * 5000
    suite, stream = states.varied_run(text).suites[0], io.StringIO()
    print_item(suite, suite.items[1], stream)
    for label in ("input", "output", "printed", "prompt", "reply", "result", "reason"):
        assert f" {label}: {text}\n" in stream.getvalue()


def test_failure_text_is_plain(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    text = suite_failure_text(suite_of_scores(gate(), [states.scored(0, "no ticket")]))
    assert text.startswith("demo: failed (gate gate missed on 1 of 1)")
    assert text.endswith("gate gate scored 0.00: no ticket")


def test_a_comparison_with_no_pairs_says_so():
    stream = io.StringIO()
    print_comparison(compare_suites(suite_of_scores(gate(), [1]), suite_of_scores(tracked(), [1])), stream)
    assert stream.getvalue().splitlines()[-1].startswith("Nothing to compare")


def watch(stream, seconds, waiting=None):
    suite = SuiteState(suite_of_scores(gate(), [1, 1]).plan)
    times = [tick / 20 for tick in range(int(seconds * 20))]
    progress = Progress(stream, iter(times).__next__)
    for now in times:
        suite.active = {0: ItemProgress(states.item("c0", {}), "gate", "analyze", now * 1000, waiting=waiting)}
        progress.update(run(suite))
    progress.close()
    return stream.getvalue()


def test_progress_is_quiet_for_a_short_run():
    assert watch(io.StringIO(), 1.9) == watch(Terminal(), 0.25) == ""


def test_progress_in_a_pipe_is_a_few_plain_lines():
    lines = watch(io.StringIO(), 100).splitlines()
    assert lines[0] == "0/2 items · 2 s · gate analyze has run 2 s on c0"
    assert len(lines) == 7
    assert watch(io.StringIO(), 1, "rate limited") == "0/2 items · 0 s · 1 item waiting: rate limited\n"


def test_progress_on_a_terminal_erases_itself():
    text = watch(Terminal(), 3)
    assert text.count("\n") == sum(map(int, re.findall(r"\x1b\[(\d+)A", text))) > 0
