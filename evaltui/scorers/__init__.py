"""Built-in scorers. Those that take a `model` call a judge; the others never do."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evaltui.scorers.code.answers import exact_match, field_match, latency, numeric_closeness, valid_json
    from evaltui.scorers.code.budgets import cost, tokens
    from evaltui.scorers.code.text import completeness, content_similarity, keyword_coverage, textual_difference, tone
    from evaltui.scorers.code.trajectories import tool_call_accuracy, trajectory, trajectory_accuracy
    from evaltui.scorers.judged.criteria import judge, multi_turn_judge, rubric
    from evaltui.scorers.judged.grounding import context_recall, faithfulness, hallucination, summarization
    from evaltui.scorers.judged.pairwise import preference
    from evaltui.scorers.judged.quality import answer_relevancy, answer_similarity
    from evaltui.scorers.judged.ratings import noise_sensitivity, prompt_alignment
    from evaltui.scorers.judged.retrieval import context_precision, context_relevance
    from evaltui.scorers.judged.safety import bias, toxicity
    from evaltui.scorers.judged.tool_use import tool_call_accuracy_llm, trajectory_accuracy_llm

__all__ = [
    "answer_relevancy",
    "answer_similarity",
    "bias",
    "completeness",
    "content_similarity",
    "context_precision",
    "context_recall",
    "context_relevance",
    "cost",
    "exact_match",
    "faithfulness",
    "field_match",
    "hallucination",
    "judge",
    "keyword_coverage",
    "latency",
    "multi_turn_judge",
    "noise_sensitivity",
    "numeric_closeness",
    "preference",
    "prompt_alignment",
    "rubric",
    "summarization",
    "textual_difference",
    "tokens",
    "tone",
    "tool_call_accuracy",
    "tool_call_accuracy_llm",
    "toxicity",
    "trajectory",
    "trajectory_accuracy",
    "trajectory_accuracy_llm",
    "valid_json",
]

_HOMES = {
    "code.answers": ("exact_match", "field_match", "latency", "numeric_closeness", "valid_json"),
    "code.budgets": ("cost", "tokens"),
    "judged.criteria": ("judge", "multi_turn_judge", "rubric"),
    "judged.grounding": ("context_recall", "faithfulness", "hallucination", "summarization"),
    "judged.pairwise": ("preference",),
    "judged.quality": ("answer_relevancy", "answer_similarity"),
    "judged.ratings": ("noise_sensitivity", "prompt_alignment"),
    "judged.retrieval": ("context_precision", "context_relevance"),
    "judged.safety": ("bias", "toxicity"),
    "code.text": ("completeness", "content_similarity", "keyword_coverage", "textual_difference", "tone"),
    "judged.tool_use": ("tool_call_accuracy_llm", "trajectory_accuracy_llm"),
    "code.trajectories": ("tool_call_accuracy", "trajectory", "trajectory_accuracy"),
}

if not TYPE_CHECKING:  # hidden from type checkers, so that they still flag a misspelt name

    def __getattr__(name: str) -> object:
        """Import on first use, so that a suite with no judge scorer never loads pydantic."""
        for home, names in _HOMES.items():
            if name in names:
                value = globals()[name] = getattr(import_module(f"evaltui.scorers.{home}"), name)
                return value
        raise AttributeError(f"module 'evaltui.scorers' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
