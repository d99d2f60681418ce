"""A score that brings its own reason."""


class Explained(float):
    """Lets `generate_score` explain a miss, so that a hit does not pay for a `generate_reason` step."""

    __slots__ = ("reason",)
    reason: str


def explained(score: float, reason: str) -> Explained:
    value = Explained(score)
    value.reason = reason
    return value
