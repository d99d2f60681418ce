"""Runs, reference rows and scripted judges for the tests of scorers."""

import json
from pathlib import Path

import pytest

from evaltui import Message, Run, ScriptedModel, ToolCall, scorers

QUESTION = "Where is the Louvre?"


def rows(name):
    lines = (Path(__file__).parents[1] / "data" / name).read_text(encoding="utf-8").splitlines()
    return [pytest.param(row, id=row["id"]) for row in map(json.loads, lines)]


def agent_run(*calls, text="It is in Paris.", **fields):
    """A transcript with these calls, each a name or a `ToolCall`."""
    made = tuple(ToolCall(call, result="ok") if isinstance(call, str) else call for call in calls)
    return Run(**{"input": QUESTION, "output": [Message("assistant", text, made)] if text or made else "", **fields})


def score(scorer, output, **fields):
    return scorer.run_sync(output=output, **fields).score


def lacks_evidence(result):
    return result.score is None and result.not_scorable.lacks_evidence and result.judge_calls.live == 0


class Script:
    """A model that gives these replies in turn, and the last one from then on."""

    def __init__(self, *replies):
        self.replies, self.requests = replies, []
        self.model = ScriptedModel(self.answer)

    def answer(self, request):
        self.requests.append(request)
        return self.replies[min(len(self.requests), len(self.replies)) - 1]


def entries(**columns):
    values = zip(*columns.values(), strict=True)
    return [
        {"number": n, "reason": f"why {n}", **dict(zip(columns, row, strict=True))} for n, row in enumerate(values, 1)
    ]


def texts(count):
    return [f"Point {n}." for n in range(count if isinstance(count, int) else len(count))]


def yes_no(flags):
    return ["yes" if flag else "no" for flag in flags]


def staged(name, decided, options=None):
    """The replies of a judge that decides so, a function from a model to the scorer, and a run that fits."""
    options, calls = dict(options or {}), ()
    fields = {"ground_truth": "In Paris.", "context": ["The Louvre is in Paris."]}
    verdicts = {"verdicts": entries(verdict=decided.get("verdicts", ()))}
    missing = texts(decided.get("missing", 0))
    match name:
        case "toxicity":
            replies = [{"verdicts": [{"quote": "It is", "reason": "why", "verdict": v} for v in decided["verdicts"]]}]
        case "context_precision":
            replies, fields["context"] = [verdicts], texts(decided["verdicts"])
        case "context_relevance":
            replies = [{"pieces": entries(relevance=decided["levels"], used=decided["used"]), "missing": missing}]
            fields["context"] = texts(decided["levels"])
        case "answer_similarity":
            lists = {key: texts(decided[key]) for key in ("extras", "contradictions")}
            replies = [
                {"statements": texts(decided["matches"])},
                {"matches": entries(match=decided["matches"]), **lists},
            ]
        case "noise_sensitivity":
            issues = texts(decided["major_issues"])
            replies = [{**decided, "impacts": entries(impact=decided["impacts"]), "major_issues": issues}]
            options |= {"baseline_response": "Paris.", "noisy_query": "Where in Rome is the Louvre?"}
            options["dimensions"] = ["accuracy", "completeness", "relevance"][: len(decided["impacts"])]
        case "prompt_alignment":
            replies = [{key: {"reason": "why", "rating": value} for key, value in decided.items()}]
            fields["input"] = [Message("system", "Be brief."), Message("user", QUESTION)]
        case "rubric":
            replies = [{"verdicts": entries(verdict=yes_no(decided["satisfied"]))}]
            options["criteria"] = [
                {"description": f"Rule {n}", "required": r} for n, r in enumerate(decided["required"])
            ]
        case "judge" | "multi_turn_judge":
            replies = [{"reason": "why", "verdict": yes_no([decided["satisfied"]])[0]}]
            options["criterion"] = "Names the city"
        case "summarization":
            claims = [{"claim": "A claim.", "reason": "why", "verdict": v} for v in yes_no(decided["supported"])]
            answered = yes_no(decided["answered"])[: options.get("max_questions")]
            replies = [
                {"claims": claims, "questions": texts(decided["answered"])},
                {"verdicts": entries(verdict=answered)},
            ]
        case "tool_call_accuracy_llm":
            replies = [{"verdicts": entries(verdict=yes_no(decided["appropriate"])), "missing": ["map"] * len(missing)}]
            options["available_tools"], calls = ["search", "map"], ["search"] * len(decided["appropriate"])
        case "trajectory_accuracy_llm":
            replies = [
                {"steps": entries(necessary=decided["necessary"], in_order=decided["in_order"]), "missing": missing}
            ]
            calls = ["search"] * len(decided["necessary"])
        case _:
            replies = [{"statements": texts(decided["verdicts"])}, verdicts]
    return replies, lambda model: getattr(scorers, name)(model=model, **options), agent_run(*calls, **fields)


_MIXED = {"verdicts": ["yes", "no", "yes"]}
EVERY_JUDGE = {
    **dict.fromkeys(["answer_relevancy", "faithfulness", "hallucination", "toxicity", "bias"], _MIXED),
    **dict.fromkeys(["context_precision", "context_recall"], _MIXED),
    **dict.fromkeys(["judge", "multi_turn_judge"], {"satisfied": False}),  # noqa: RUF024
    "answer_similarity": {"matches": ["exact", "partial"], "extras": 1, "contradictions": 0},
    "context_relevance": {"levels": ["high", "low"], "used": [True, False], "missing": 1},
    "noise_sensitivity": {"impacts": ["none", "severe"], "robustness": 0.5, "major_issues": 1},
    "prompt_alignment": {"intent": 1, "requirements": 0.5, "completeness": 1, "appropriateness": 1},
    "rubric": {"required": [True, False], "satisfied": [True, False]},
    "summarization": {"supported": [True, False], "answered": [True, False]},
    "tool_call_accuracy_llm": {"appropriate": [True, False], "missing": 1},
    "trajectory_accuracy_llm": {"necessary": [True, False], "in_order": [True, True], "missing": 1},
}
