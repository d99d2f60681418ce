"""Words, stems and sentiment. The libraries load on first use."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from evaltui.scorers.code.characters import normal, readings

_ACCENTS = re.compile("[\u0300-\u036f]")
_TAGS = re.compile(r"</?[A-Za-z][^<>]*>")
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+")  # Thai, Lao, kana and Han
_CLITIC = re.compile(r"'(?:s|re|ve|ll|d|m)$")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
# Decimals, times, dates and negative numbers stay whole, or 14.3 would have the words of 3.14.
_NUMBER = re.compile(r"((?:(?<![a-z\d-])-)?(?<!\d)\d+(?:(?:[.:/-]\d+)+|(?<!,\d),\d\d?(?!,?\d))|(?<![a-z\d-])-\d+)")
_LONGEST_WORD = 40  # past this it is a code or a hash, and only equality counts

# The list is short on purpose: long ones drop words such as "order" and "bill", whose absence must count.
_STOP_WORDS_BY_CLASS = {
    "determiners": "a an the this that these all any some every either neither no most other own",
    "pronouns": "i me my we us our you your he him his she her hers it its they them their there",
    "question words": "what which who whom when where why how",
    "auxiliaries": "am is are was were be been do does did has have had get got let able",
    "modals": "can cannot could may might must should will would",
    "prepositions": "about across after among as at by for from in into like of off on since than to with",
    "conjunctions": "and but or nor so yet if because while however else then",
    "adverbs": "not also too only just almost often ever rather",
    "reporting verbs": "say says said",
}
STOP_WORDS = frozenset(" ".join(_STOP_WORDS_BY_CLASS.values()).split())


def words(text: str) -> list[str]:
    """Split text of any script into lower-case words and numbers. Scripts without spaces give pairs of characters."""
    if "\\" in text and '"' in text:  # the n of JSON's \n is no part of the next word
        text = readings(text)[-1]
    text = normal(text.replace("—", " "), ignore_case=True)
    gaps = {ord(char): " " for char in set(text) if char != "'" and unicodedata.category(char)[0] not in "LNM"}
    parts = _NUMBER.split(_THOUSANDS.sub("", text))
    parts[::2] = [part.translate(gaps) for part in parts[::2]]
    return [word for token in _UNSPACED.sub(_pairs, " ".join(parts)).split() if (word := token.strip("'"))]


def _pairs(match: re.Match[str]) -> str:
    run = match[0]
    return f" {' '.join(run[start : start + 2] for start in range(max(len(run) - 1, 1)))} "


def keywords(text: str) -> list[str]:
    """Return the distinct words outside HTML tags, less numbers and English stop words."""
    bare = dict.fromkeys(_CLITIC.sub("", word) for word in dict.fromkeys(words(_TAGS.sub(" ", text))))
    return [word for word in bare if _has_letter(word) and not (word in STOP_WORDS or word.endswith("n't"))]


def _has_letter(word: str) -> bool:
    return any(map(str.isalpha, word))


def stems(text: str) -> dict[str, str]:
    """Map each distinct English stem, without accents, to a word that has it."""
    return {_stem(word) if len(word) <= _LONGEST_WORD else word: word for word in dict.fromkeys(words(text))}


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    bare = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", word)))
    return str(stemmer_class()().stemWord(bare))  # a stemmer has state, so threads cannot share one


@cache
def stemmer_class() -> Any:
    from snowballstemmer.english_stemmer import EnglishStemmer  # type: ignore[import-untyped, unused-ignore]

    return EnglishStemmer


def covered(wanted: set[str], present: set[str]) -> set[str]:
    """Return the wanted words that are present, or contain or lie in a present word of over 0.6 times the length."""
    found = wanted & present
    rest = wanted - found
    found.update(word for word in rest if not present.isdisjoint(_large_parts(word)))
    if rest:
        found.update(part for word in present for part in _large_parts(word) if part in rest and len(part) > 3)
    return found


def _large_parts(word: str) -> Iterator[str]:
    size = len(word)
    if 3 < size <= _LONGEST_WORD and not any(map(str.isdecimal, word)):  # 100mg does not cover 1100mg
        for length in range(size * 3 // 5 + 1, size):
            yield from (word[start : start + length] for start in range(size - length + 1))


def sentences(text: str) -> list[list[str]]:
    """Return the words of each sentence or line."""
    return [found for sentence in _SENTENCE_END.split(text) if (found := words(sentence))]


def sentiment(tokens: list[str]) -> float:
    """Return the mean valence of the words. A negator flips the word after it."""
    lexicon, negators = valences()
    signed = (
        -lexicon[word] if before in negators else lexicon[word]
        for before, word in zip(["", *tokens], tokens, strict=False)
        if word in lexicon
    )
    return sum(signed) / len(tokens)


def looks_english(tokens: list[str]) -> bool:
    return not (STOP_WORDS.isdisjoint(tokens) and valences()[0].keys().isdisjoint(tokens))


@cache
def valences() -> tuple[dict[str, float], frozenset[str]]:
    from vaderSentiment import vaderSentiment  # type: ignore[import-untyped, unused-ignore]

    lexicon = vaderSentiment.SentimentIntensityAnalyzer().lexicon
    negators = frozenset([*vaderSentiment.NEGATE, "no"])
    return {word: value for word, value in lexicon.items() if _has_letter(word) and word not in negators}, negators
