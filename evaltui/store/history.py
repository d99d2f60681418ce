"""Stores past runs, with their traces.

A run lists a result for each suite. In watch mode, runs share the results of the suites that did not run again.
"""

import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from evaltui.results.plan_records import SuitePlan
from evaltui.results.records import ItemResult, RunInfo, Spending, SuiteEnd, Verdict
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState
from evaltui.store.database import Database
from evaltui.store.item_batches import BatchWriter, read_items

NAME = "history.db"
_MIGRATIONS = (
    """
    CREATE TABLE runs (id INTEGER PRIMARY KEY AUTOINCREMENT, info BLOB NOT NULL, outcome BLOB);
    CREATE TABLE results (
        id INTEGER PRIMARY KEY AUTOINCREMENT, suite TEXT NOT NULL, plan BLOB NOT NULL, trigger TEXT,
        spending BLOB, ending BLOB, means BLOB
    );
    CREATE INDEX results_by_suite ON results (suite);
    CREATE TABLE listed (
        run INTEGER REFERENCES runs ON DELETE CASCADE, result INTEGER REFERENCES results ON DELETE CASCADE,
        stale INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (run, result)
    );
    CREATE INDEX listed_by_result ON listed (result);
    CREATE TABLE batches (result INTEGER REFERENCES results ON DELETE CASCADE, items BLOB NOT NULL);
    CREATE INDEX batches_by_result ON batches (result)
    """,
    """
    ALTER TABLE results ADD COLUMN first_run INTEGER;
    ALTER TABLE batches ADD COLUMN packed INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE packs (
        id INTEGER PRIMARY KEY AUTOINCREMENT, result INTEGER REFERENCES results ON DELETE SET NULL,
        digests BLOB NOT NULL, parts BLOB NOT NULL
    );
    CREATE INDEX packs_by_result ON packs (result);
    CREATE TABLE borrowed (
        result INTEGER REFERENCES results ON DELETE CASCADE, pack INTEGER, PRIMARY KEY (result, pack)
    ) WITHOUT ROWID;
    CREATE INDEX borrowed_by_pack ON borrowed (pack);
    UPDATE results SET first_run = (SELECT min(run) FROM listed WHERE result = id)
    """,
)
_UNFINISHED = SuiteEnd(cut_short="it was stopped, or is still running")
_encode, _decode = msgspec.json.encode, msgspec.json.decode


class RunSummary(msgspec.Struct, frozen=True):
    verdict: Verdict | None
    complete: bool
    exit_code: int
    suites: tuple[str, ...]
    items: int
    trigger: str | None
    rejected: bool = False  # by --fail-on-regression


class PastRun(NamedTuple):
    id: int
    info: RunInfo
    outcome: RunSummary | None  # None if it never ended

    @property
    def label(self) -> str:
        if self.outcome is None or self.info.interrupted:
            return "unfinished" if self.outcome is None else "interrupted"
        return self.outcome.verdict or ("tracked only" if self.outcome.complete else "incomplete")


class History:
    def __init__(self, root: str, warn: Callable[[str], None]) -> None:
        self._database = Database(root, NAME, _MIGRATIONS, warn)
        self._writers: dict[int | None, BatchWriter] = {}  # by the id of a result that has not ended

    def begin_run(self, info: RunInfo) -> int | None:
        return self._database.execute("INSERT INTO runs (info) VALUES (?)", _encode(info))

    def begin_suite(self, info: RunInfo, suite: SuiteState) -> int | None:
        run_id = info.id
        # One transaction, or another process could prune the result before it is listed.
        row = (suite.name, zlib.compress(_encode(suite.plan), 1), suite.trigger, run_id)
        self._database.write(
            ("UPDATE runs SET info = ? WHERE id = ?", [(_encode(info), run_id)]),  # its commit is known by now
            ("INSERT INTO results (suite, plan, trigger, first_run) VALUES (?, ?, ?, ?)", [row]),
            ("INSERT INTO listed (run, result) SELECT id, last_insert_rowid() FROM runs WHERE id = ?", [(run_id,)]),
        )
        rows = self._database.read(
            "SELECT max(result) FROM listed JOIN results ON result = id WHERE run = ? AND suite = ?", run_id, suite.name
        )
        return rows[0][0] if rows else None

    def add_items(self, suite: SuiteState, indexes: Sequence[int], items: Sequence[ItemResult]) -> None:
        if (result_id := suite.history_id) is None:
            return
        if result_id not in self._writers:
            self._writers[result_id] = BatchWriter(self._database, result_id, suite.plan)
        if (batch := self._writers[result_id].batch(indexes, items)) is None:
            return
        self._database.write(
            ("INSERT INTO batches SELECT id, ?, ? FROM results WHERE id = ?", [(*batch, suite.history_id)]),
            ("UPDATE results SET spending = ? WHERE id = ?", [(_encode(suite.spending), suite.history_id)]),
        )

    def end_suite(self, suite: SuiteState, *, whole: bool) -> None:
        """Record how a suite ended. Its means join the trend only if it ran `whole`, on all its cases."""
        if writer := self._writers.pop(suite.history_id, None):
            writer.close()
        means = {key: tally.mean for key, tally in suite.tallies.items() if tally.scored} | suite.metric_values()
        self._database.execute(
            "UPDATE results SET spending = ?, ending = ?, means = ? WHERE id = ?",
            _encode(suite.spending),
            _encode(suite.ending),
            _encode(means) if whole else None,
            suite.history_id,
        )

    def drop_suite(self, suite: SuiteState) -> None:
        """Forget a result that a newer one superseded before it ended."""
        self._database.execute("DELETE FROM results WHERE id = ?", suite.history_id)

    def end_run(self, state: RunState, keep_runs: int) -> None:
        """List each suite's current result, and keep only the latest `keep_runs` runs."""
        run_id = state.info.id
        outcome = RunSummary(
            state.verdict,
            state.complete,
            int(state.exit_code()),
            tuple(suite.name for suite in state.suites),
            sum(len(suite.arrivals) for suite in state.suites),
            state.trigger,
        )
        self._database.write(
            ("UPDATE runs SET info = ?, outcome = ? WHERE id = ?", [(_encode(state.info), _encode(outcome), run_id)]),
            ("DELETE FROM listed WHERE run = ?", [(run_id,)]),
            (
                "INSERT INTO listed SELECT run.id, r.id, ? FROM runs run, results r WHERE run.id = ? AND r.id = ?",
                [(suite.stale, run_id, suite.history_id) for suite in state.suites],
            ),
            ("DELETE FROM runs WHERE id <= (SELECT id FROM runs ORDER BY id DESC LIMIT 1 OFFSET ?)", [(keep_runs,)]),
            ("DELETE FROM results WHERE id NOT IN (SELECT result FROM listed)", [()]),
            ("DELETE FROM packs WHERE result IS NULL AND NOT EXISTS (SELECT 1 FROM borrowed WHERE pack = id)", [()]),
        )

    def reject(self, run_id: int) -> None:
        for run in self.runs():
            if run.id == run_id and run.outcome is not None:
                outcome = msgspec.structs.replace(run.outcome, rejected=True)
                self._database.execute("UPDATE runs SET outcome = ? WHERE id = ?", _encode(outcome), run_id)

    def runs(self, limit: int = -1) -> list[PastRun]:
        """List the stored runs, newest first."""
        rows = self._database.read("SELECT id, info, outcome FROM runs ORDER BY id DESC LIMIT ?", limit)
        try:
            return [
                PastRun(run_id, _decode(info, type=RunInfo), outcome and _decode(outcome, type=RunSummary))
                for run_id, info, outcome in rows
            ]
        except msgspec.MsgspecError as error:
            self._database.report(error)
            return []

    def load(self, run_id: int) -> RunState | None:
        rows = self._database.read("SELECT info, outcome FROM runs WHERE id = ?", run_id)
        if not rows:
            return None
        try:
            info = _decode(rows[0][0], type=RunInfo)
            outcome = rows[0][1] and _decode(rows[0][1], type=RunSummary)
            state = RunState(msgspec.structs.replace(info, id=run_id, interrupted=info.interrupted or not outcome))
            state.trigger = outcome.trigger if outcome else None
            query = "SELECT id, stale, first_run FROM listed JOIN results ON result = id WHERE run = ?"
            listed = self._database.read(f"{query} ORDER BY listed.rowid", run_id)
            for result_id, stale, ran_in in listed:
                state.suites.append(self._load_suite(result_id, is_shard=info.selection.shard is not None))
                state.suites[-1].stale = bool(stale)
                state.suites[-1].carried_over = ran_in != run_id
        except (msgspec.MsgspecError, zlib.error, IndexError, ValueError) as error:
            self._database.report(error)
            return None
        return state

    def trend(self, suite: SuiteState, length: int = 20) -> list[dict[str, float]]:
        """Return the scorers' means and the metrics in the whole runs of this suite before this one, oldest first."""
        return [_decode(means) for _, means in reversed(self._earlier(suite, length))]

    def previous(self, suite: SuiteState) -> SuiteState | None:
        """Load the last whole run of this suite before this one."""
        try:
            return next((self._load_suite(result_id) for result_id, _ in self._earlier(suite, 1)), None)
        except (msgspec.MsgspecError, zlib.error, IndexError, ValueError) as error:
            self._database.report(error)
            return None

    def _earlier(self, suite: SuiteState, count: int) -> list[tuple[int, bytes]]:
        query = "SELECT id, means FROM results WHERE suite = ? AND id < ? AND means NOT NULL ORDER BY id DESC LIMIT ?"
        return self._database.read(query, suite.name, suite.history_id or 2**62, count)

    def _load_suite(self, result_id: int, *, is_shard: bool = False) -> SuiteState:
        query = "SELECT plan, trigger, spending, ending FROM results WHERE id = ?"
        plan, trigger, spending, ending = self._database.read(query, result_id)[0]
        suite = SuiteState(_decode(zlib.decompress(plan), type=SuitePlan), is_shard=is_shard)
        suite.history_id, suite.trigger = result_id, trigger
        for index, item in read_items(self._database, result_id):
            suite.add(index, item)
        if spending:
            suite.spending = _decode(spending, type=Spending)
        suite.end(_decode(ending, type=SuiteEnd) if ending else _UNFINISHED)
        return suite

    def close(self) -> None:
        self._database.close()
