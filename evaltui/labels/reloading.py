"""Brings a finished suite up to date with its label files, without running anything."""

from msgspec.structs import replace

from evaltui.analysis.calibration import with_agreement
from evaltui.labels.grouping import read_labels
from evaltui.results.events import as_received
from evaltui.results.records import ItemResult, SuiteEnd
from evaltui.results.suite_state import SuiteState


def reload_labels(suite: SuiteState) -> bool:
    """Read the labels again, and keep the results that are known. Raises `SuiteError` for a bad row.

    Returns False if some output has yet to be scored, which takes a run.
    """
    if (ending := suite.ending) is None:
        return False
    before = {output.key: output.result for output in ending.labelled}
    earlier = [ItemResult(output.case, 0, output.input, None, False, None, {}) for output in ending.labelled]
    found = [rows.output for rows in read_labels(suite.plan, [*suite.finished_items(), *earlier])]
    masked = as_received(SuiteEnd(labelled=tuple(found))).labelled
    known = tuple(replace(output, result=before.get(output.key)) for output in masked)
    updated = with_agreement(suite, replace(ending, labelled=known))
    if any(output.result is None and output.key not in before for output in updated.labelled):
        scored = (output for output in updated.labelled if output.result is not None or output.key in before)
        suite.end(with_agreement(suite, replace(ending, labelled=tuple(scored))))
        return False
    if updated != ending:
        suite.end(updated)
    return True
