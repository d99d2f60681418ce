"""What `scorer.run` returns and raises."""

from typing import Any, Generic

from evaltui.base.errors import EvaltuiError
from evaltui.results.records import ScorerResult, StepResult
from evaltui.scoring.run import Run
from evaltui.scoring.steps import Analyzed, Context, Preprocessed


class ScoreResult(Generic[Preprocessed, Analyzed]):
    """One scorer's result. The run's fields and each `<step>_prompt` can be read from it too."""

    def __init__(self, context: Context[Preprocessed, Analyzed], record: ScorerResult) -> None:
        self.run: Run = context.run
        self.score = record.score  # None if the item was not scorable
        self.reason = record.reason
        self.not_scorable = record.not_scorable
        self.preprocess_step_result = context.results.preprocess_step_result
        self.analyze_step_result = context.results.analyze_step_result
        self.steps: dict[str, StepResult] = {step.name: step for step in record.steps}
        self.judge_calls = record.judge_calls

    @property
    def value(self) -> float | None:
        return self.score

    def __getattr__(self, name: str) -> Any:
        if name == "run":  # not set yet, as while it is copied
            raise AttributeError(name)
        if name.endswith("_prompt"):
            step = self.steps.get(name.removesuffix("_prompt"))
            return step.prompt if step else None
        return getattr(self.run, name)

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
