"""Says in words how far a scorer agrees with people, for the dashboard and the reports alike."""

from evaltui.analysis.statistics import Interval
from evaltui.core.text import plural
from evaltui.presentation.styled import Cell, Style
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.report_records import Agreement, Calibration
from evaltui.results.suite_state import SuiteState

ENOUGH_MARGIN = 0.15  # of both rates


def figure_text(value: float | None, interval: Interval | None) -> str:
    return "-" if value is None or interval is None else "{:.2f} [{:.2f}, {:.2f}]".format(value, *interval)


def _calibration_of(suite: SuiteState, info: ScorerInfo) -> Calibration | None:
    if suite.ending is None or not suite.ending.labelled:
        return None
    from evaltui.analysis.calibration import calibrations

    return calibrations(suite).get(info.id)


def agreement_notes(suite: SuiteState, info: ScorerInfo) -> list[str]:
    """What a scorer's row says of its labels. A judge without any says so; other scorers then say nothing."""
    if (found := _calibration_of(suite, info)) is None:
        is_unchecked = info.judge_steps and info.turn is None and not (suite.running or suite.is_shard)
        return ["no labels"] if is_unchecked else []
    kappa = "no kappa yet" if found.kappa is None else f"kappa {figure_text(found.kappa, found.kappa_interval)}"
    notes = {
        f"{kappa} on {plural(found.labels, 'label')}": True,
        f"{found.errors:,} of them without a verdict": found.errors,
        f"{plural(found.conflicts, 'conflict')} between people": found.conflicts,
        f"people would pass {figure_text(*_corrected(found))}": found.corrected,
    }
    return [note for note, applies in notes.items() if applies]


def agreement_cell(suite: SuiteState, info: ScorerInfo) -> Cell:
    """A scorer's agreement with people in a few characters: kappa, and the number of labels."""
    if (found := _calibration_of(suite, info)) is None:
        return "".join(agreement_notes(suite, info)), "dim"
    kappa = "-" if found.kappa is None else f"{found.kappa:.2f}"
    return f"kappa {kappa} ({found.labels:,}){' !' if found.errors else ''}", "warn" if found.errors else ""


def _corrected(found: Calibration) -> tuple[float | None, Interval | None]:
    return (found.corrected.estimate, found.corrected.interval) if found.corrected else (None, None)


def matrix_rows(found: Agreement) -> list[list[Cell]]:
    def cell(count: int, style: Style) -> Cell:
        return f"{count:>12,}", style if count else "dim"

    return [
        [("", ""), ("judge passes", "dim"), (" judge fails", "dim")],
        [("people pass", "dim"), cell(found.tp, "good"), cell(found.fn, "warn")],
        [("people fail", "dim"), cell(found.fp, "bad"), cell(found.tn, "good")],
    ]


def figure_rows(found: Calibration) -> list[list[Cell]]:
    """TPR, TNR and kappa, for all the labels and for the held-out part."""
    held_out = found.held_out
    names = {"tpr": "TPR  good outputs passed", "tnr": "TNR  bad outputs failed", "kappa": "kappa"}

    def cell(part: Agreement, name: str, style: Style) -> Cell:
        return figure_text(getattr(part, name), getattr(part, f"{name}_interval")), style

    return [
        [("", ""), (f"all {found.labels:,}", "dim"), (f"held out {held_out.labels:,}", "dim")],
        *([(text, "dim"), cell(found, name, "bold"), cell(held_out, name, "")] for name, text in names.items()),
    ]


def remarks(found: Calibration) -> list[Cell]:
    """What a reader needs to know about the figures."""
    notes: list[tuple[object, str, Style]] = [
        (found.corrected, f"People would pass {figure_text(*_corrected(found))} of this run's outputs.", "bold"),
        (found.errors, f"{plural(found.errors, 'output')} got no verdict; each counts as a disagreement.", "bad"),
        (found.conflicts, f"People disagree on {plural(found.conflicts, 'output')}; a tie is left out.", "warn"),
        (found.not_scorable, f"The scorer does not apply to {plural(found.not_scorable, 'output')}.", "dim"),
        (found.weighted, "The rates are weighted, as the judge's passes and fails were drawn apart.", "dim"),
    ]
    return [(text, style) for applies, text, style in notes if applies]


def enough_text(found: Calibration | None) -> Cell:
    """Whether both rates are known closely enough to stop labelling."""
    intervals = (found.tpr_interval, found.tnr_interval) if found else (None, None)
    margins = [0.5 if interval is None else (interval[1] - interval[0]) / 2 for interval in intervals]
    known = "{}: TPR ±{:.2f}, TNR ±{:.2f}".format(plural(found.labels if found else 0, "label"), *margins)
    if max(margins) <= ENOUGH_MARGIN:
        return f"{known}. That is enough.", "good"
    return f"{known}. Enough at ±{ENOUGH_MARGIN}.", "dim"
