"""Finds a suite's label files. Every run imports this module, so it stays light."""

import os
import re

from evaltui.results.plan_records import SuitePlan

SUFFIX = ".labels.jsonl"


def shared_name(plan: SuitePlan) -> str:
    """The name of the suite as it was written, which its variants have in common."""
    return plan.variant.group if plan.variant else plan.name


def written_file(plan: SuitePlan) -> str:
    """The file that the dashboard adds labels to. The variants of a suite share it."""
    if plan.label_file is not None and plan.label_file.lower().endswith(".jsonl"):
        return os.path.abspath(plan.label_file)
    name = re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", shared_name(plan))
    return os.path.abspath(os.path.join(os.path.dirname(plan.path), name + SUFFIX))


def label_files(plan: SuitePlan) -> list[str]:
    """All the files that may hold the suite's labels. A table made elsewhere is read, and never written."""
    named = [os.path.abspath(plan.label_file)] if plan.label_file else []
    return list(dict.fromkeys([*named, written_file(plan)]))


def files_to_read(plan: SuitePlan) -> list[str]:
    """The label files, without one that the dashboard has yet to make."""
    return [path for path in label_files(plan) if path != written_file(plan) or os.path.exists(path)]
