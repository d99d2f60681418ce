"""What `scorer.run` returns and raises."""

from operator import attrgetter
from typing import Any, Generic

from evaltui.core.errors import EvaltuiError
from evaltui.results.records import ScorerResult, StepResult
from evaltui.scoring.run import Run
from evaltui.scoring.steps import Analyzed, Context, Preprocessed


class ScoreResult(Generic[Preprocessed, Analyzed]):
    """One scorer's result. It repeats the main fields of `run`, and has the prompt of each step that has one."""

    input = property(attrgetter("run.input"))
    output = property(attrgetter("run.output"))
    ground_truth = property(attrgetter("run.ground_truth"))
    context = property(attrgetter("run.context"))
    expected_trajectory = property(attrgetter("run.expected_trajectory"))
    request_context = property(attrgetter("run.request_context"))
    metadata = property(attrgetter("run.metadata"))
    latency_ms = property(attrgetter("run.latency_ms"))
    run_id = property(attrgetter("run.run_id"))
    input_text = property(attrgetter("run.input_text"))
    output_text = property(attrgetter("run.output_text"))
    assistant_text = property(attrgetter("run.assistant_text"))
    messages = property(attrgetter("run.messages"))
    output_messages = property(attrgetter("run.output_messages"))
    tool_calls = property(attrgetter("run.tool_calls"))
    trajectory = property(attrgetter("run.trajectory"))

    def __init__(self, context: Context[Preprocessed, Analyzed], record: ScorerResult) -> None:
        self.run: Run = context.run
        self.score = record.score  # None if the item was not scorable
        self.reason = record.reason
        self.not_scorable = record.not_scorable
        self.preprocess_step_result = context.results.preprocess_step_result
        self.analyze_step_result = context.results.analyze_step_result
        self.steps: dict[str, StepResult] = {step.name: step for step in record.steps}
        self.judge_calls = record.judge_calls
        self.preprocess_prompt = self._prompt("preprocess")
        self.analyze_prompt = self._prompt("analyze")
        self.generate_score_prompt = self._prompt("generate_score")
        self.generate_reason_prompt = self._prompt("generate_reason")

    @property
    def value(self) -> float | None:
        return self.score

    def _prompt(self, step: str) -> str | None:
        return self.steps[step].prompt if step in self.steps else None

    def __repr__(self) -> str:
        outcome = self.not_scorable or f"score={self.score}, reason={self.reason!r}"
        return f"ScoreResult({outcome}, {self.judge_calls})"


class ScorerRunError(EvaltuiError):
    """A step failed. `result` holds what the earlier steps gave, with the score if only the reason failed."""

    def __init__(self, scorer_id: str, failed_step: str, problem: str, result: ScoreResult[Any, Any]) -> None:
        super().__init__(f'{failed_step} of "{scorer_id}" failed: {problem}')
        self.failed_step = failed_step
        self.completed_steps = [name for name in result.steps if name != failed_step]
        self.result = result
