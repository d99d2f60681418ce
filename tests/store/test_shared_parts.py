"""The history stores an unchanged output, trace or judge prompt once."""

import random
import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from evaltui.results.records import RunInfo
from evaltui.results.run_state import RunState
from evaltui.store.history import History
from evaltui.traces.trace import new_span
from tests.support import states

TRICKY = 'duration_ms":12.5 100% %b \0 \n é'


@pytest.fixture
def history(tmp_path):
    with closing(History(str(tmp_path), pytest.fail)) as history:
        yield history


def save(history, outputs, took, *, score=1.0, keep=100):
    def item(number, output):
        span = replace(new_span("1", None, "model", "m", {"system": output}), duration_ms=took, replayed=took > 1)
        result = states.scored(score, steps=(replace(states.step(prompt=str(output)), duration_ms=took),))
        trajectory = ({"name": "find", "duration_ms": took},)
        return states.item(
            f"c{number}", {"gate": result}, output=output, duration_ms=took, spans=(span,), trajectory=trajectory
        )

    suite = states.suite([states.gate()], [item(*pair) for pair in enumerate(outputs)])
    state = RunState(RunInfo(id=history.begin_run(RunInfo())), [suite])
    suite.history_id = history.begin_suite(state.info, suite)
    for part in (range(1), range(1, len(outputs))):
        history.add_items(suite, list(part), [suite.items[index] for index in part])
    history.end_suite(suite, whole=True)
    history.end_run(state, keep)
    return state


def stored_bytes(tmp_path):
    query = "SELECT (SELECT total(length(parts)) FROM packs) + (SELECT total(length(items)) FROM batches)"
    with closing(sqlite3.connect(tmp_path / ".evaltui" / "history.db")) as connection:
        return connection.execute(query).fetchone()[0]


def texts(seed, count=20):
    generator = random.Random(seed)
    return [generator.randbytes(2000).hex() for _ in range(count)]


def test_a_save_that_changes_only_times_adds_little_and_so_does_an_undo(history, tmp_path):
    save(history, texts(1), 1.0)
    save(history, texts(2), 2.5)
    both = stored_bytes(tmp_path)
    for took in range(3, 9):
        last = save(history, texts(1), took + 0.25)
    assert stored_bytes(tmp_path) < both * 1.05
    assert history.load(last.info.id).suites[0].items == last.suites[0].items


@pytest.mark.parametrize("output", [TRICKY, {"duration_ms": 1e-7, "my_duration_ms": -3, "x": {"duration_ms": 10**30}}])
def test_any_output_comes_back_as_it_was(history, output):
    state = save(history, [output, "plain"], 1.5)
    assert history.load(state.info.id).suites[0].items == state.suites[0].items


def test_pruning_keeps_what_a_kept_run_shares_and_frees_the_rest(history, tmp_path):
    generator, kept = random.Random(0), []
    for number in range(30):
        outputs = texts(generator.randrange(4), 2) + texts(generator.randrange(4), 2)
        kept = [*kept[-1:], save(history, outputs, number + 0.5, score=generator.randrange(2), keep=2)]
        for state in kept:
            assert history.load(state.info.id).suites[0].items == state.suites[0].items
    for _ in range(2):
        save(history, ["a", "b"], 1.0, keep=2)
    assert stored_bytes(tmp_path) < 2000
