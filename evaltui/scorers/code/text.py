"""Scorers that compare the answer's text with a reference, with no judge.

The reference is `reference` if given, else the case's ground truth, else the question.
"""

from collections import Counter
from collections.abc import Callable

from evaltui.core.errors import EvaltuiError
from evaltui.core.values import to_text
from evaltui.scorers.code import words
from evaltui.scorers.code.characters import normal
from evaltui.scorers.code.comparing import dice
from evaltui.scorers.factory import (
    AnyScorer,
    Findings,
    FromRun,
    code_scorer,
    expectation,
    listed,
    missing_evidence,
    present,
    some_text,
)
from evaltui.scorers.naming import call_id, unless
from evaltui.scoring.run import Run

_MAX_PRODUCT = 10**11  # of two lengths; finding their common subsequence then takes seconds
_SHOWN = 50  # missing words kept in a trace


def content_similarity(
    ignore_case: bool = True,
    ignore_whitespace: bool = True,
    *,
    reference: str | FromRun | None = None,
    id: str | None = None,
) -> AnyScorer:
    """The Dice similarity of the character pairs in the answer and the reference."""
    read = _reference(reference)

    def analyze(run: Run) -> Findings:
        source, text = read(run)
        score = dice(normal(text, ignore_case), normal(run.output_text, ignore_case), ignore_whitespace)
        return {"score": score, "compared_with": source}

    id = id or call_id(
        "content_similarity",
        ignore_case=unless(True, ignore_case),
        ignore_whitespace=unless(True, ignore_whitespace),
        reference=reference,
    )
    return code_scorer(id, "Shares character pairs with the reference", analyze, _similarity_reason)


def textual_difference(*, reference: str | FromRun | None = None, id: str | None = None) -> AnyScorer:
    """How much of both texts their longest common subsequence covers: 1 is identical."""
    read = _reference(reference)
    from rapidfuzz.distance import LCSseq

    def analyze(run: Run) -> Findings:
        source, text = read(run)
        one, other = normal(text), normal(run.output_text)
        if one == other:
            return {"score": 1.0, "compared_with": source, "changes": 0, "length_diff": 0.0, "confidence": 1.0}
        if len(one) * len(other) > _MAX_PRODUCT:
            raise EvaltuiError(
                f"texts of {len(one):,} and {len(other):,} characters are too long for textual_difference, which "
                "stops at about 300,000 each. Use content_similarity."
            )
        before, after = Counter(one.split()), Counter(other.split())
        length_diff = abs(len(one) - len(other)) / max(len(one), len(other))
        return {
            "score": 2 * LCSseq.similarity(one, other) / (len(one) + len(other)),
            "compared_with": source,
            "changes": max(before.total(), after.total()) - (before & after).total() or 1,
            "length_diff": length_diff,
            "confidence": 1 - length_diff,
        }

    id = id or call_id("textual_difference", reference=reference)
    return code_scorer(id, "Needs few edits to become the reference", analyze, _similarity_reason)


def keyword_coverage(*, reference: str | FromRun | None = None, id: str | None = None) -> AnyScorer:
    """The share of the reference's keywords that the answer has. Only English stop words are left out."""
    read = _reference(reference)

    def analyze(run: Run) -> Findings:
        source, text = read(run)
        wanted = words.keywords(text) or missing_evidence(f"the {source} has no keywords")
        found = set(words.keywords(run.output_text))
        return _coverage(source, len(wanted), [word for word in wanted if word not in found])

    id = id or call_id("keyword_coverage", reference=reference)
    return code_scorer(id, "Has the reference's keywords", analyze, _coverage_reason)


def completeness(*, reference: str | FromRun | None = None, id: str | None = None) -> AnyScorer:
    """The share of the reference's distinct words that the answer has in some form."""
    words.stemmer_class()  # loaded now, since nothing may be imported while items run
    read = _reference(reference)

    def analyze(run: Run) -> Findings:
        source, text = read(run)
        wanted = words.stems(text) or missing_evidence(f"the {source} has no words")
        found = words.covered(set(wanted), set(words.stems(run.output_text)))
        return _coverage(source, len(wanted), [word for stem, word in wanted.items() if stem not in found])

    id = id or call_id("completeness", reference=reference)
    return code_scorer(id, "Covers the reference's words", analyze, _coverage_reason)


def tone(reference_tone: str | FromRun | None = None, *, id: str | None = None) -> AnyScorer:
    """How near the answer's sentiment is to that of a sample text, or without one, how steady it is. English only."""
    words.valences()  # loaded now, since nothing may be imported while items run
    sample = None if reference_tone is None else expectation(reference_tone, "reference tone", _english_words)

    def analyze(run: Run) -> Findings:
        wanted = words.sentiment(sample(run)) if sample else None
        tokens = words.words(run.output_text)
        if not words.looks_english(tokens):
            return {"score": 0.0}
        if wanted is not None:
            found = words.sentiment(tokens)
            return {"score": max(0.0, 1 - abs(found - wanted)), "sentiment": found, "reference_sentiment": wanted}
        values = [words.sentiment(sentence) for sentence in words.sentences(run.output_text)]
        if len(values) < 2:
            missing_evidence("one sentence cannot show a steady tone; pass reference_tone to score it")
        mean = sum(values) / len(values)
        variance = sum((value - mean) ** 2 for value in values) / len(values)
        return {"score": max(0.0, 1 - variance), "sentiment": mean, "variance": variance}

    def reason(found: Findings) -> str:
        if "variance" in found:
            return f"Sentiment averages {found['sentiment']:+.2f}, with a variance of {found['variance']:.2f}."
        if "sentiment" in found:
            return f"Sentiment is {found['sentiment']:+.2f}; the reference's is {found['reference_sentiment']:+.2f}."
        return "The answer has no English word to read a tone from."

    return code_scorer(id or call_id("tone", reference_tone), "Keeps to one sentiment", analyze, reason)


def _english_words(text: object) -> list[str]:
    tokens = words.words(to_text(text))
    if not words.looks_english(tokens):
        raise ValueError('must be a sample of English in that tone, such as "Thanks, glad to help!".')
    return tokens


def _reference(given: str | FromRun | None) -> Callable[[Run], tuple[str, str]]:
    """Return a function that gives the source of a run's reference, such as "ground truth", and its text."""
    if given is not None:
        read = expectation(given, "reference", some_text)
        return lambda run: ("reference", read(run))

    def from_case(run: Run) -> tuple[str, str]:
        if run.ground_truth is None and run.input is not None:
            return "question", run.input_text
        return "ground truth", to_text(present(run.ground_truth, "ground truth"))

    return from_case


def _coverage(source: str, total: int, missing: list[str]) -> Findings:
    found = total - len(missing)
    return {
        "score": found / total,
        "compared_with": source,
        "found": found,
        "total": total,
        "missing": missing[:_SHOWN],
    }


def _coverage_reason(found: Findings) -> str:
    missing = f" Missing: {listed([word[:40] for word in found['missing'][:10]], 10)}." if found["missing"] else ""
    return f"Has {found['found']:,} of the {found['total']:,} words sought from the {found['compared_with']}.{missing}"


def _similarity_reason(found: Findings) -> str:
    return f"{found['score']:.0%} similar to the {found['compared_with']}."
