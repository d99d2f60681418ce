"""JUnit XML: a test for each item, threshold and regression. A failure or an error is there only if the run fails."""

from collections import Counter
from collections.abc import Iterator
from html import escape
from typing import Literal, NamedTuple

from evaltui.analysis.calibration import calibrations
from evaltui.analysis.comparison import RunComparison
from evaltui.core.text import clean, one_line
from evaltui.presentation import formatting, metrics
from evaltui.presentation.calibration import agreement_notes
from evaltui.presentation.findings import ErrorGroup, errors_of, misses_of
from evaltui.presentation.inputs import question_text
from evaltui.reports.printer import defuse
from evaltui.results.records import ItemResult
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState

Result = Literal["failure", "error", "skipped"]

_DETAIL_BUDGET = 5_000_000  # characters in all, after which tests have a short message only; GitLab stops at 30 MB
_TEXT_LIMIT = 2000


class _TestCase(NamedTuple):
    name: str
    result: Result | None = None
    message: str = ""
    item: ItemResult | None = None
    details: str = ""


class _Group(NamedTuple):
    owner: SuiteState | None  # None for a test of the run as a whole
    name: str
    duration_ms: float
    tests: list[_TestCase]


def junit_chunks(state: RunState, comparison: RunComparison | None = None) -> Iterator[bytes]:
    groups = list(_groups(state, comparison if comparison and comparison.enforced else None))
    everything = [test for group in groups for test in group.tests]
    yield b'<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f'<testsuites name="evaltui" {_totals(everything, state.info.duration_ms)}>\n'.encode()
    budget = _DETAIL_BUDGET
    for owner, name, duration_ms, tests in groups:
        stamp = f' timestamp="{_attribute(state.info.started_at[:19])}"' if state.info.started_at else ""
        yield f'<testsuite name="{_attribute(name)}" {_totals(tests, duration_ms)}{stamp}>\n'.encode()
        if file := _attribute(state.info.replay or ""):
            yield f'<properties><property name="replay" value="{file}"/></properties>\n'.encode()
        common = f'classname="{_attribute(name)}"' + (f' file="{_attribute(owner.plan.path)}"' if owner else "")
        seen: Counter[str] = Counter()
        for test in tests:
            label = _attribute(test.name)
            seen[label] += 1
            if seen[label] > 1:  # GitLab keeps only the first test of a name
                label += f" #{seen[label]}"
            body = ""
            if test.message:
                details = test.details
                if owner and test.item and budget > 0:
                    details = _item_details(owner, test.item)
                body = _body(test, details, 400 if budget > 0 else 60) if test.result or budget > 0 else ""
                budget -= len(body.encode())
            head = f'<testcase name="{label}" {common} time="{_seconds(test.item):.3f}"'
            yield (f"{head}>{body}</testcase>\n" if body else f"{head}/>\n").encode()
        if owner and comparison and (compared := comparison.suite(name)) and compared.eval_changes:
            lines = [f"Against the baseline, {one_line(change.text, 400)}" for change in compared.eval_changes]
            yield f"<system-out>{'&#10;'.join(map(_attribute, lines))}</system-out>\n".encode()
        yield b"</testsuite>\n"
    yield b"</testsuites>\n"


def _groups(state: RunState, comparison: RunComparison | None) -> Iterator[_Group]:
    for suite in state.suites:
        changes = comparison.suite(suite.name) if comparison else None
        tests = [*_suite_tests(suite, state.info.strict), *_item_tests(suite)]
        if changes and changes.regressed:
            tests.append(_TestCase("no regression", "failure", "; ".join(changes.reasons())))
        if not suite.counts:
            tests = [_not_counted(test) if test.result in ("failure", "error") else test for test in tests]
        yield _Group(suite, suite.name, suite.ending.duration_ms if suite.ending else 0.0, tests)
    if formatting.fails_as_a_whole(state, comparison):
        label, _, reasons = formatting.run_outcome(state, comparison)
        test = _TestCase("run is complete", "error", f"{label.lower()}: {'; '.join(reasons)}")
        yield _Group(None, "evaltui", 0.0, [test])


def _not_counted(test: _TestCase) -> _TestCase:
    return test._replace(result="skipped", message=f"this variant does not decide the verdict: {test.message}")


def _suite_tests(suite: SuiteState, strict: bool) -> Iterator[_TestCase]:
    if reasons := suite.incomplete_reasons():
        ending = suite.ending
        details = ""
        if ending and ending.error is not None:
            details = _error_text(ErrorGroup("suite", ending.error, ending.error_detail))
        yield _TestCase("suite is complete", "error", "; ".join(reasons), details=details)
    else:
        yield _TestCase("suite is complete")
    for key in calibrations(suite):
        yield _TestCase(f"calibration {key}", None, ", ".join(agreement_notes(suite, suite.tallies[key].info)))
    missed = {reason.figure_id: reason.text for reason in suite.decision().reasons if reason.is_miss}
    texts = {
        key: (formatting.mean_text(tally), formatting.role_text(tally.info)) for key, tally in suite.tallies.items()
    } | {
        key: (metrics.value_text(tally.value, tally.info), metrics.role_text(tally.info))
        for key, tally in suite.metrics.items()
    }
    for figure in suite.figures():
        key, (value, bounds) = figure.id, texts[figure.id]
        name = f"threshold {key}"
        if figure.role == "metric" and figure.bounds is None:
            yield _TestCase(f"metric {key}", "skipped" if figure.value is None else None, f"{key} is {value}")
        elif figure.role in ("gate", "tracked"):
            continue
        elif suite.is_shard:
            yield _TestCase(name, "skipped", "a shard leaves thresholds to the merge")
        elif key in missed:
            yield _TestCase(name, "failure" if strict else "skipped", f"scored: {missed[key]}")
        elif figure.held and suite.complete:
            yield _TestCase(name, None, f"{value} holds {bounds}")
        else:
            yield _TestCase(name, "skipped", "undecided, since the suite is incomplete")


def _item_tests(suite: SuiteState) -> Iterator[_TestCase]:
    tolerated = suite.coverage().within_max_errors
    for index, item in enumerate(suite.items):
        name = formatting.trial_name(suite, suite.case_id(index), index % suite.plan.repeat)
        if item is None:
            yield _TestCase(name, "skipped", "did not finish")
            continue
        status = suite.status_of(item)
        if status == "passed":
            skips = [result.not_scorable for result in item.results.values() if result.not_scorable]
            if skips and len(skips) == len(item.results):
                yield _TestCase(name, "skipped", f"not scorable: {skips[0].reason or 'no reason given'}", item)
            else:
                yield _TestCase(name, None, "", item)
            continue
        misses = misses_of(suite, item)
        gates = "; ".join(miss.text(200) for miss in misses if miss.info.role == "gate")
        if status == "low":
            yield _TestCase(name, None, "low", item)
        elif gates:
            yield _TestCase(name, "failure" if status == "failed" else "error", gates, item)
        else:
            problems = [f"{error.source}: {one_line(error.message, 400)}" for error in errors_of(item)]
            problems += [miss.text() for miss in misses if miss.result.score is None]
            message = problems[0]
            if not tolerated:
                yield _TestCase(name, "error", message, item)
            else:
                yield _TestCase(name, "skipped", f"an error within max_errors, in {message}", item)


def _item_details(suite: SuiteState, item: ItemResult) -> str:
    lines = [miss.text(_TEXT_LIMIT) for miss in misses_of(suite, item)]
    lines += map(_error_text, errors_of(item))
    lines.append(f"input: {one_line(question_text(item.input), _TEXT_LIMIT)}")
    if item.error is None:
        lines.append(f"output: {one_line(formatting.answer_text(item), _TEXT_LIMIT)}")
    return "\n".join(lines)


def _error_text(error: ErrorGroup) -> str:
    lines = [f"error in {error.source}: {error.message[:_TEXT_LIMIT]}"]
    if error.reply is not None:
        lines.append(f"the judge replied: {one_line(error.reply, _TEXT_LIMIT)}")
    if error.detail and error.detail.excerpt:
        lines += [formatting.place(error.detail.file, error.detail.line), error.detail.excerpt]
    return "\n".join(lines)


def _body(test: _TestCase, details: str, limit: int) -> str:
    if test.result is None:
        return f"<system-out>{_text(details or test.message)}</system-out>"
    message = _attribute(one_line(test.message, limit))
    # GitLab shows the text of the element, and Jenkins its message.
    return f'<{test.result} message="{message}">{_text(details or one_line(test.message, limit))}</{test.result}>'


def _totals(tests: list[_TestCase], duration_ms: float) -> str:
    counts = Counter(test.result for test in tests)
    outcomes = f'failures="{counts["failure"]}" errors="{counts["error"]}" skipped="{counts["skipped"]}"'
    return f'tests="{len(tests)}" {outcomes} time="{duration_ms / 1000:.3f}"'


def _seconds(item: ItemResult | None) -> float:
    if item is None:
        return 0.0
    return (
        item.duration_ms + sum(step.duration_ms for result in item.results.values() for step in result.steps)
    ) / 1000


def _text(text: str) -> str:
    return escape(defuse(clean(text)), quote=False)


def _attribute(text: str) -> str:
    return _text(text).replace('"', "&quot;").replace("\n", " ").replace("\t", " ")
