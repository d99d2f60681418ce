"""One item's whole trace, as text."""

from collections.abc import Iterable
from typing import Any, TextIO

from evaltui.base.values import to_text
from evaltui.reports import wording
from evaltui.reports.printer import Printer, Style
from evaltui.results.records import ErrorDetail, ItemResult, ScorerInfo, ScorerResult
from evaltui.results.suite_state import SuiteState

_STATUS_STYLES: dict[str, Style] = {"passed": "good", "low": "warn", "failed": "bad", "error": "bad"}


def print_item(suite: SuiteState, item: ItemResult, stream: TextIO) -> None:
    """Nothing is shortened."""
    out = Printer(stream)
    status = suite.status_of(item)
    where = wording.joined([suite.name, wording.place(item.file, item.line)])
    out.wrapped((wording.item_name(suite, item), "bold"), "  ", (status, _STATUS_STYLES[status]), "  ", (where, "dim"))
    for name in ("input", "ground_truth", "context", "expected_trajectory", "request_context", "metadata"):
        _field(out, name, getattr(item, name), 2)
    out.line()
    facts = [
        suite.plan.target or "recorded output",
        wording.duration(item.duration_ms),
        "reused" if item.reused else "",
    ]
    out.wrapped(("target", "bold"), "  ", (wording.joined([*facts, wording.usage_text(item)]), "dim"), indent=2)
    for message in item.messages:
        _field(out, "reasoning", message.get("reasoning"), 4)
        _field(out, message.get("role", "message"), message.get("content") or None, 4)
        for call in message.get("tool_calls", ()):
            out.wrapped(("calls ", "dim"), f"{call.get('name')}({to_text(call.get('args', {}))})", indent=4)
            _field(out, "result", call.get("result"), 6)
            _field(out, "error", call.get("error"), 6)
    _print_trajectory(out, item.trajectory, 4)
    _field(out, "output", item.output if item.output_text is None else item.output_text, 4)
    if item.output_text is not None and not item.messages and to_text(item.output) != item.output_text:
        _field(out, "returned", item.output, 4)
    _print_error(out, item.error, item.error_detail)
    _field(out, "logs", item.logs or None, 4)
    for key, result in item.results.items():
        out.line()
        _print_result(out, suite.tallies[key].info, result)
    stream.flush()


def _field(out: Printer, label: str, value: Any, indent: int) -> None:
    if value is None:
        return
    text = to_text(value)
    if "\n" in text.rstrip("\n"):
        out.line((f"{label}:", "dim"), indent=indent)
        out.block(text, indent=indent + 2)
    else:
        out.wrapped((f"{label}: ", "dim"), text, indent=indent)


def _print_trajectory(out: Printer, steps: Iterable[dict[str, Any]], indent: int) -> None:
    for step in steps:
        kind = "tool " if step.get("step_type") == "tool_call" else "step "
        took = wording.duration(step["duration_ms"]) if step.get("duration_ms") is not None else ""
        out.wrapped((kind, "dim"), str(step.get("name")), "  ", (took, "dim"), indent=indent)
        for name in ("tool_args", "tool_result", "input", "output", "error"):
            _field(out, name.removeprefix("tool_"), step.get(name), indent + 2)
        _print_trajectory(out, step.get("children", ()), indent + 2)


def _print_result(out: Printer, info: ScorerInfo, result: ScorerResult) -> None:
    outcome: tuple[str, Style]
    if result.score is not None:
        outcome = wording.score_text(result.score, info), "bad" if info.misses(result) else ""
    else:
        outcome = ("error", "bad") if result.not_scorable is None else ("not scorable", "warn")
    out.wrapped((info.id, "bold"), "  ", outcome, "  ", (wording.role_text(info), "dim"), indent=2)
    _field(out, "reason", result.not_scorable.reason if result.not_scorable else result.reason, 4)
    for step in result.steps:
        facts = [step.kind, wording.duration(step.duration_ms), f"judge {wording.calls_text(step.judge_calls)}"]
        facts += [step.model or "", wording.usage_text(step), "used the network" if step.used_network else ""]
        out.wrapped((step.name, "note"), "  ", (wording.joined(facts), "dim"), indent=4)
        _field(out, "instructions", step.instructions or None, 6)
        _field(out, "prompt", step.prompt, 6)
        for number, attempt in enumerate(step.attempts, 1):
            _field(out, f"attempt {number} failed", attempt.error, 6)
            _field(out, f"attempt {number} reply", attempt.reply, 6)
        _field(out, "reply", step.reply, 6)
        _field(out, "result", step.result, 6)
    _print_error(out, result.error, result.error_detail)


def _print_error(out: Printer, error: str | None, detail: ErrorDetail | None) -> None:
    _field(out, "error", error, 4)
    if error is not None and detail is not None:
        _field(out, "traceback", detail.traceback, 4)
        if detail.excerpt:
            _field(out, wording.place(detail.file, detail.line), detail.excerpt, 4)
