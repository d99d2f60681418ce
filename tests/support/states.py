"""Builders of items, suites and runs, for tests of what reads them."""

from msgspec.structs import replace

from evaltui.reports.destinations import write_file
from evaltui.reports.json_report import json_chunks
from evaltui.results.plan_records import Bounds, ScorerInfo, SuitePlan
from evaltui.results.records import (
    NO_CALLS,
    ErrorDetail,
    ItemResult,
    JudgeCalls,
    NotScorable,
    RunInfo,
    ScorerResult,
    Selection,
    Spending,
    StepResult,
    SuiteEnd,
    Usage,
    total_usage,
)
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState

FUNCTION = {"generate_score": "function"}
JUDGED = {"analyze": "prompt", "generate_score": "function"}


def gate(id="gate", min=1.0, max=None, steps=FUNCTION, **fields):
    return ScorerInfo(id, "gate", steps, Bounds(min, max), **fields)


def threshold(id="tone", min=0.7, max=None, steps=FUNCTION, **fields):
    return ScorerInfo(id, "threshold", steps, Bounds(min, max), **fields)


def tracked(id="tracked", steps=FUNCTION, **fields):
    return ScorerInfo(id, "tracked", steps, **fields)


def step(name="analyze", prompt=None, reply=None, calls=NO_CALLS, result=None, **fields):
    return StepResult(name, "function" if prompt is None else "prompt", result, prompt, reply, calls, 1.0, **fields)


def scored(score, reason=None, steps=()):
    return ScorerResult(float(score), reason, None, None, tuple(steps))


def skipped(reason="does not apply", lacks_evidence=False):
    return ScorerResult(None, None, None, NotScorable("preprocess", reason, lacks_evidence), ())


def errored(message="KeyError: 'steps'", kind="scorer", reply=None, score=None):
    detail = ErrorDetail(kind, "analyze", "demo_suite.py", 7, ">    7 | return run['steps']")
    steps = (step(prompt="Rate it", reply=reply),) if kind == "judge" else ()
    return ScorerResult(score, None, message, None, steps, detail)


def item(id, results, *, trial=0, input="question", output="answer", error=None, **fields):
    """`results` maps each scorer's id to a number or a `ScorerResult`."""
    results = {key: each if isinstance(each, ScorerResult) else scored(each) for key, each in results.items()}
    return ItemResult(id, trial, input, output, fields.pop("reused", False), error, results, **fields)


def suite(scorers, items, *, name="demo", unfinished=(), ending=None, is_shard=False, **plan_fields):
    """An ended suite. `unfinished` names cases that have no items."""
    case_ids = (*dict.fromkeys(each.id for each in items), *unfinished)
    repeat = 1 + max((each.trial for each in items), default=0)
    plan_fields = {"line": 3, "target": "answer", "total_cases": len(case_ids), "repeat": repeat, **plan_fields}
    state = SuiteState(SuitePlan(name, f"{name}_suite.py", tuple(scorers), case_ids, **plan_fields), is_shard=is_shard)
    places = {case_id: place for place, case_id in enumerate(case_ids)}
    calls, usage = {info.id: NO_CALLS for info in scorers}, []
    for each in items:
        place = places[each.id]
        state.add(place * state.plan.repeat + each.trial, each if is_shard else replace(each, position=place))
        for key, result in each.results.items():
            for done in result.steps:
                calls[key] += done.judge_calls
                usage += done.usage
    state.spending = Spending(calls, total_usage(usage), total_usage([one for each in items for one in each.usage]))
    state.end(ending or SuiteEnd(duration_ms=40.0))
    return state


def suite_of_scores(info, scores, **fields):
    """One scorer, and cases c0, c1 and so on. A list in place of a score holds that case's trials."""
    items = [
        item(f"c{number}", {info.id: score}, trial=trial)
        for number, trials in enumerate(scores)
        for trial, score in enumerate(trials if isinstance(trials, list) else [trials])
    ]
    return suite([info], items, **fields)


def unloaded_suite(name="broken", message="SyntaxError: invalid syntax"):
    detail = ErrorDetail("suite", None, f"{name}_suite.py", 2, ">    2 | def (")
    return suite([], [], name=name, ending=SuiteEnd(error=message, error_detail=detail))


def run(*suites, filter=None, shard=None, **info):
    return RunState(RunInfo(selection=Selection(filter, shard), **info), suites)


def shard_of(whole, index, count):
    """Shard `index` of `count` of a finished run, with the cases dealt out in turn."""
    parts = [
        suite(
            each.plan.scorers,
            [one for one in each.finished_items() if one.position % count == index - 1],
            name=each.name,
            is_shard=True,
            repeat=each.plan.repeat,
            max_errors=each.plan.max_errors,
            total_cases=each.plan.total_cases,
            fingerprint=each.plan.fingerprint,
        )
        for each in whole.suites
    ]
    return RunState(replace(whole.info, selection=Selection(whole.info.selection.filter, (index, count))), parts)


def varied_run(text="plain", **info):
    """A failed run with one of everything, and `text` wherever a user or a model can put some."""
    judged = step(prompt=text, reply=text, calls=JudgeCalls(1, 0), usage=(Usage("openai/x", 80, 20),), result=text)
    tone = f"tone {text}"
    call = {"name": text, "args": {"query": text}, "result": text}
    items = [
        item("good", {"gate": 1, tone: scored(0.9, text, [judged])}, reused=True),
        item(
            text,
            {"gate": scored(0, text), tone: scored(0.1, text, [judged])},
            input=text,
            output=text,
            logs=text,
            messages=({"role": "assistant", "content": text, "tool_calls": [call]},),
            trajectory=({"step_type": "workflow_step", "name": text, "output": text},),
        ),
        item("judge-down", {"gate": 1, tone: errored(text, "judge", reply=text)}),
        item("raised", {}, output=None, error=f"ValueError: {text}"),
        item("skipped", {"gate": skipped(text), tone: skipped(text)}),
    ]
    state = run(suite([gate(), threshold(tone, steps=JUDGED)], items), unloaded_suite(text, text), **info)
    state.warn(text)
    return state


def write_json(state, path, comparison=None):
    write_file(path, json_chunks(state, comparison))
