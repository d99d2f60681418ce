"""Every row of the reference files in tests/data."""

import pytest

from evaltui import ToolCall, checks, scorers
from tests.support.scoring import Script, agent_run, rows, staged


@pytest.mark.parametrize("row", rows("checks.jsonl") + rows("code_scorers.jsonl"))
def test_checks_and_code_scorers(row):
    module, _, name = row["scorer"].rpartition(".")
    scorer = getattr(checks if module else scorers, name)(*row["args"], **row["kwargs"])
    fields = {key: row[key] for key in ("input", "ground_truth", "expected_trajectory")}
    result = scorer.run_sync(agent_run(*(ToolCall(**call) for call in row["tool_calls"]), text=row["output"], **fields))
    assert result.score == pytest.approx(row["score"], abs=1e-9)
    assert result.judge_calls.live == 0


@pytest.mark.parametrize("row", rows("judge_formulas.jsonl"))
def test_judge_formulas_with_fewer_calls(row):
    replies, make, run = staged(row["scorer"], row["judge"], row["kwargs"])
    script = Script(*replies)
    result = make(script.model).run_sync(run)
    assert result.score == pytest.approx(row["score"], abs=1e-9)
    assert result.reason
    assert 1 <= len(script.requests) <= max(row["judge_calls"] - 1, 1)
