"""Words, stems and sentiment. The libraries load on first use."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

from evaltui.scorers.comparing import normal

_ACCENTS = re.compile("[\u0300-\u036f]")
_TAGS = re.compile(r"</?[A-Za-z][^<>]*>")
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+")  # Thai, Lao, kana and Han
_CLITIC = re.compile(r"'(?:s|re|ve|ll|d|m)$")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_LONGEST_WORD = 40  # past this it is a code or a hash, and only equality counts


def words(text: str) -> list[str]:
    """Lower-case words of any script. Scripts without spaces give pairs of characters."""
    text = normal(text, ignore_case=True).replace("’", "'")
    gaps = {ord(each): " " for each in set(text) if each != "'" and unicodedata.category(each)[0] not in "LNM"}
    text = _UNSPACED.sub(_pairs, text.translate(gaps))
    return [word for each in text.split() if (word := each.strip("'"))]


def _pairs(match: re.Match[str]) -> str:
    run = match[0]
    return f" {' '.join(run[start : start + 2] for start in range(max(len(run) - 1, 1)))} "


def keywords(text: str) -> list[str]:
    """Distinct words outside HTML tags, less numbers and English stop words."""
    common = stop_words()
    bare = dict.fromkeys(_CLITIC.sub("", word) for word in dict.fromkeys(words(_TAGS.sub(" ", text))))
    return [word for word in bare if not (word in common or word.isdecimal() or word.endswith("n't"))]


def stems(text: str) -> dict[str, str]:
    """Each distinct English stem, without accents, and a word that has it."""
    from Stemmer import Stemmer  # type: ignore[import-not-found, unused-ignore]

    distinct = list(dict.fromkeys(words(_ACCENTS.sub("", unicodedata.normalize("NFD", text)))))
    return dict(zip(Stemmer("english", 0).stemWords(distinct), distinct, strict=True))  # one is not thread-safe


def covered(wanted: set[str], present: set[str]) -> set[str]:
    """The wanted words that are present, or that contain or lie in a present word of over 0.6 times the length."""
    found = wanted & present
    rest = wanted - found
    found.update(word for word in rest if not present.isdisjoint(_large_parts(word)))
    if rest:
        found.update(part for word in present for part in _large_parts(word) if part in rest and len(part) > 3)
    return found


def _large_parts(word: str) -> Iterator[str]:
    size = len(word)
    if 3 < size <= _LONGEST_WORD and not word.isdecimal():  # 100 does not cover 1000
        for length in range(size * 3 // 5 + 1, size):
            yield from (word[start : start + length] for start in range(size - length + 1))


def sentences(text: str) -> list[list[str]]:
    """The words of each sentence or line."""
    return [found for sentence in _SENTENCE_END.split(text) if (found := words(sentence))]


def sentiment(tokens: list[str]) -> float:
    """The mean valence of the words. A negator flips the word after it."""
    lexicon, negators = _valences()
    signed = (
        -lexicon[word] if before in negators else lexicon[word]
        for before, word in zip(["", *tokens], tokens, strict=False)
        if word in lexicon
    )
    return sum(signed) / len(tokens)


def looks_english(tokens: list[str]) -> bool:
    return not (stop_words().isdisjoint(tokens) and _valences()[0].keys().isdisjoint(tokens))


@cache
def stop_words() -> frozenset[str]:
    # A short list on purpose: the long ones drop words such as "order" and "bill", whose absence must count.
    from lunr.stop_word_filter import WORDS  # type: ignore[import-untyped, unused-ignore]

    return frozenset(WORDS)


@cache
def _valences() -> tuple[dict[str, float], frozenset[str]]:
    from vaderSentiment import vaderSentiment  # type: ignore[import-untyped, unused-ignore]

    lexicon = vaderSentiment.SentimentIntensityAnalyzer().lexicon
    negators = frozenset([*vaderSentiment.NEGATE, "no"])
    return {word: value for word, value in lexicon.items() if not (word.isdecimal() or word in negators)}, negators
