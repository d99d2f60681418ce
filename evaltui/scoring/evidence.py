"""Ends a step that asks for something that evaltui could not see."""

from evaltui.results.records import TOOLS_UNSEEN


class EvidenceMissing(BaseException):
    """Ends a step as `no_evidence` does. It is no `Exception`, so that a broad `except` cannot hide it."""


class ToolsUnseen(EvidenceMissing):
    """A step asked for tool calls that cannot be seen."""

    def __str__(self) -> str:
        return TOOLS_UNSEEN
