"""A score that brings its own reason."""


class Explained(float):
    """A score with its reason, so that `generate_score` can explain a miss without a `generate_reason` step."""

    __slots__ = ("reason",)
    reason: str


def explained(score: float, reason: str) -> Explained:
    value = Explained(score)
    value.reason = reason
    return value
