"""Counts how a pairwise scorer's comparisons with the control came out."""

from evaltui.results.records import PreferenceCounts, ScorerResult

TIE = 0.5


def with_result(counts: PreferenceCounts, result: ScorerResult) -> PreferenceCounts:
    """Add one item's result to the counts."""
    if (score := result.score) is None:
        return counts
    winners = [step.result.get("winner") for step in result.steps if step.prompt and isinstance(step.result, dict)]
    return PreferenceCounts(
        wins=counts.wins + (score > TIE),
        ties=counts.ties + (score == TIE),
        losses=counts.losses + (score < TIE),
        flips=counts.flips + (winners in (["A", "A"], ["B", "B"])),
        first_picks=counts.first_picks + winners.count("A"),
        second_picks=counts.second_picks + winners.count("B"),
    )
