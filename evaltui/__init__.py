"""Evals for LLM agents: suites, scorers, verdicts and a watching dashboard."""

from importlib import import_module

__version__ = "0.1.0"

TYPE_CHECKING = False  # importing `typing` here would delay the start of the worker process
if TYPE_CHECKING:
    from evaltui import checks, metrics, scorers, testing, utils
    from evaltui.context.measuring import measure
    from evaltui.core.errors import EvaltuiError, ModelError, SuiteError
    from evaltui.datasets import load_cases
    from evaltui.datasets.production import load_traces
    from evaltui.llm.judge import Judge
    from evaltui.llm.request import ModelRequest
    from evaltui.llm.scripted import ScriptedModel
    from evaltui.metrics import create_metric
    from evaltui.results.records import ItemResult, ScorerResult
    from evaltui.runner.library import EvalResult, run_evals, run_evals_sync
    from evaltui.scoring.decorator import scorer
    from evaltui.scoring.filtering import filter_run
    from evaltui.scoring.outcome import ScoreResult, ScorerRunError
    from evaltui.scoring.run import Run
    from evaltui.scoring.scorer import Scorer, create_scorer
    from evaltui.scoring.steps import Context, Prompt, known, no_evidence, not_scorable
    from evaltui.scoring.threshold import Threshold
    from evaltui.suites.case import Case, Turn
    from evaltui.suites.suite import Suite
    from evaltui.suites.variants import grid
    from evaltui.targets.agent import Agent
    from evaltui.targets.http import HttpTarget
    from evaltui.targets.recording import step, tool
    from evaltui.targets.simulated_user import SimulatedUser
    from evaltui.traces.messages import Message, ToolCall, Trajectory, TrajectoryStep

__all__ = [
    "Agent",
    "Case",
    "Context",
    "EvalResult",
    "EvaltuiError",
    "HttpTarget",
    "ItemResult",
    "Judge",
    "Message",
    "ModelError",
    "ModelRequest",
    "Prompt",
    "Run",
    "ScoreResult",
    "Scorer",
    "ScorerResult",
    "ScorerRunError",
    "ScriptedModel",
    "SimulatedUser",
    "Suite",
    "SuiteError",
    "Threshold",
    "ToolCall",
    "Trajectory",
    "TrajectoryStep",
    "Turn",
    "checks",
    "create_metric",
    "create_scorer",
    "filter_run",
    "grid",
    "known",
    "load_cases",
    "load_traces",
    "measure",
    "metrics",
    "no_evidence",
    "not_scorable",
    "run_evals",
    "run_evals_sync",
    "scorer",
    "scorers",
    "step",
    "testing",
    "tool",
    "utils",
]

_SUBMODULES = ("checks", "metrics", "scorers", "testing", "utils")
_HOMES = {
    "context.measuring": ("measure",),
    "core.errors": ("EvaltuiError", "ModelError", "SuiteError"),
    "runner.library": ("EvalResult", "run_evals", "run_evals_sync"),
    "traces.messages": ("Message", "ToolCall", "Trajectory", "TrajectoryStep"),
    "llm.judge": ("Judge",),
    "llm.request": ("ModelRequest",),
    "llm.scripted": ("ScriptedModel",),
    "metrics": ("create_metric",),
    "results.records": ("ItemResult", "ScorerResult"),
    "scoring.decorator": ("scorer",),
    "scoring.filtering": ("filter_run",),
    "scoring.outcome": ("ScoreResult", "ScorerRunError"),
    "scoring.run": ("Run",),
    "scoring.scorer": ("Scorer", "create_scorer"),
    "scoring.steps": ("Context", "Prompt", "known", "no_evidence", "not_scorable"),
    "scoring.threshold": ("Threshold",),
    "suites.case": ("Case", "Turn"),
    "datasets": ("load_cases",),
    "datasets.production": ("load_traces",),
    "suites.suite": ("Suite",),
    "suites.variants": ("grid",),
    "targets.agent": ("Agent",),
    "targets.http": ("HttpTarget",),
    "targets.recording": ("step", "tool"),
    "targets.simulated_user": ("SimulatedUser",),
}

if not TYPE_CHECKING:  # hidden from type checkers, so that they still flag a misspelt name

    def __getattr__(name: str) -> object:
        """Import on first use, so that a run pays only for what it needs."""
        if name in _SUBMODULES:
            return import_module(f"evaltui.{name}")
        for home, names in _HOMES.items():
            if name in names:
                value = globals()[name] = getattr(import_module(f"evaltui.{home}"), name)
                return value
        raise AttributeError(f"module 'evaltui' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
