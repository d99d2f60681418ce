"""Pairs the cases of an older baseline whose derived ids began with their system prompt, or with base64."""

import re
from copy import copy

from msgspec.structs import replace

from evaltui.results.suite_state import SuiteState

_HASH = re.compile(r"-[0-9a-f]{8}(-[0-9a-f]{4}(-[0-9]+)?)?$")


def with_current_ids(before: SuiteState, after: SuiteState) -> SuiteState:
    """Return `before`, with a case's id changed to that of the case in `after` that has the same hash and input."""
    old_ids, new_ids = set(before.plan.case_ids), set(after.plan.case_ids)
    added = {
        found[0]: item for item in after.items if item and item.id not in old_ids and (found := _HASH.search(item.id))
    }
    renamed = {}
    for item in before.items if added else ():
        found = _HASH.search(item.id) if item and item.id not in new_ids else None
        if item and found and (twin := added.get(found[0])) and twin.input == item.input:
            renamed[item.id] = twin.id
    if not renamed:
        return before
    before = copy(before)
    before.plan = replace(before.plan, case_ids=tuple(renamed.get(id, id) for id in before.plan.case_ids))
    before.items = [item and replace(item, id=renamed.get(item.id, item.id)) for item in before.items]
    return before
