"""Finds the numbers in a text, in the ways that models write them."""

import math
import re
from decimal import Context, Decimal, localcontext
from typing import Any

from evaltui.core.media import hide_media, without_placeholders
from evaltui.core.text import one_line
from evaltui.core.values import to_text
from evaltui.scorers.code.characters import normal

_POWERS_OF_TEN = {"hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9, "trillion": 12}
_POWERS_OF_TEN |= {"k": 3, "m": 6, "b": 9, "bn": 9, "百": 2, "千": 3, "천": 3, "兆": 12}
_POWERS_OF_TEN |= dict.fromkeys("万萬만", 4) | dict.fromkeys("亿億억", 8)
_CJK_SCALES = "百千천万萬만亿億억兆"
_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NAMES = {name: value for value, name in enumerate(f"{_UNITS} seventeen eighteen nineteen".split())}
_NAMES |= {
    f"{tens} {unit}".removesuffix(" zero"): 10 * position + value
    for position, tens in enumerate(_TENS.split(), 2)
    for value, unit in enumerate(_UNITS.split()[:10])
}

# Notations that are rewritten to those of `_NUMBER`, each with the characters that show that it may be there.
_REWRITES = [
    ("—", r"—(?<=\S—)", " "),  # a dash between words is no minus sign
    ("{\\", r"\{,\}|(?<=\d)\\[,;! ](?=\d)", ","),
    ("\\", r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}", r"\1/\2"),
    ("\\", r"\\times|\\cdot", "×"),
    ("\\", r"\\(?=\$)", ""),
    ("\\", r"\\[nt](?=[-\d])", " "),  # JSON's line break
    ("*`", r"\*\*(?!(?<=\d\*\*)\d)|`", ""),
    ("٫", "٫", "."),
    ("٬", "٬", ","),
    ("⁰¹²³⁴⁵⁶⁷⁸⁹", r"(?<=\d)(?=⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹])", "^"),
    ("¼½¾⅓⅔⅛", r"(?<=\d)(?=[¼½¾⅓⅔⅛])", " "),
    ("，", r"(?<=\d)，(?!\d{3}(?!\d))", " ; "),
]
_SIGNS = set("".join(signs for signs, _, _ in _REWRITES))
_FRACTIONS = {"¼": "1/4", "½": "1/2", "¾": "3/4", "⅓": "1/3", "⅔": "2/3", "⅛": "1/8", "⁄": "/"}
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_NUMBER = re.compile(
    rf"""
    (?=[-\d.$€£¥₹₩负負マmnMN])
    (?P<minus>(?<![A-Za-z\d%)-])-|\b(?i:minus|negative)\ |[负負]|マイナス)?
    (?P<currency>[$€£¥₹₩]\ ?)?
    (?:
        (?P<cjk>(?:\d+(?:,\d{{3}})*(?:\.\d+)?[{_CJK_SCALES}]+(?![米克瓦卡]))(?:\ ?\d+(?:,\d{{3}})*[{_CJK_SCALES}]+)*\d*)
      | (?:(?P<whole>\d+)\ )?(?P<numerator>\d+)/(?P<denominator>0*[1-9]\d*)(?![.,]?\d)
      | (?P<digits>\d+(?:[.,'_]\d+|(?<!\d{{4}})\ \d{{3}}(?!\d))*|(?<![\w.])\.\d+)
    )
    (?:(?:[eE]|\ ?[×x*·]\ ?10\^[{{(]?)(?P<exponent>[-+]?\d+)|(?:\^|\*\*)[{{(]?(?P<power>[-+]?\d+))?
    (?P<scale>(?:\ ?(?i:hundred|thousand|lakh|million|crore|billion|trillion|bn)\b)+|(?:k|(?(currency)[KMBm]|k))\b)?
    """,
    re.VERBOSE,
)
# What stands before the digits of a name or a unit, such as CO2, A-17 or m^2. A currency code is not one.
_NAME_BEFORE = re.compile(r"(?:[A-Za-z_]|[A-Z]-|\^[{(]?)(?<!USD|EUR|GBP|JPY|CNY|RMB|INR|CHF)(?<!Rs)\Z")
_POINT_DECIMAL = re.compile(r"(?:\d*|[1-9]\d{0,2}(?:,\d\d)*(?:[,'_ ]\d{3})+)(?:\.\d+)?")
_COMMA_DECIMAL = re.compile(r"(?:\d+|\d{1,3}(?:[.' ]\d{3})+)(?:,\d+)?")


def find_numbers(value: Any) -> set[float]:
    """Return the distinct numbers in a value's text. A number in words counts only if it is the whole text."""
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return {value}
    text = _rewritten(without_placeholders(hide_media(to_text(value))))
    if len(text) < 20 and (name := text.lower().replace("-", " ").strip(" .!\n")) in _NAMES and "-" not in text[:1]:
        return {_NAMES[name]}
    found: set[float] = set()
    with localcontext(Context(prec=400, traps=[])):  # overflow gives infinity
        for match in _NUMBER.finditer(text):
            start = match.start()
            if match["minus"] or match["currency"] or not _NAME_BEFORE.search(text, max(start - 2, 0), start):
                found.update(map(_as_builtin, _values(match)))
    return found


def one_number(value: Any) -> float:
    """Parse an expected number. "3,5" is refused, since it may be a list."""
    numbers = find_numbers(value)
    ambiguous = isinstance(value, str) and re.fullmatch(r"\s*\d+,\d\d?\s*", value)
    if len(numbers) != 1 or ambiguous or not math.isfinite(number := numbers.pop()):
        raise ValueError(f"must be one number, with a point for decimals, not {one_line(repr(value))}.")
    return number


def _rewritten(text: str) -> str:
    present = "".join(filter(text.__contains__, _SIGNS))
    for signs, pattern, replacement in _REWRITES if present else ():
        if not set(signs).isdisjoint(present):
            text = re.sub(pattern, replacement, text)
    if not text.isascii():
        text = re.sub(r"\^[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+", lambda power: power[0].translate(_SUPERSCRIPTS), text)
        for fraction, spelt_out in _FRACTIONS.items():
            text = text.replace(fraction, spelt_out)
    return normal(text)


def _values(match: re.Match[str]) -> list[Decimal]:
    """Return the value of a match, or several where its digits are a list or a date."""
    digits = match["digits"]
    if match["cjk"]:
        value = _cjk_value(match["cjk"])
    elif not digits:
        value = Decimal(match["whole"] or 0) + Decimal(match["numerator"]) / Decimal(match["denominator"])
    elif _POINT_DECIMAL.fullmatch(digits):
        value = Decimal(re.sub("[,'_ ]", "", digits))
    elif _COMMA_DECIMAL.fullmatch(digits):
        value = Decimal(re.sub("[.' ]", "", digits).replace(",", "."))
    else:
        return [Decimal(part) for part in re.findall(r"\d+", digits)]
    if match["power"]:
        value **= Decimal(match["power"])
    scale = sum(_POWERS_OF_TEN[word] for word in (match["scale"] or "").lower().split())
    value *= 10 ** (Decimal(match["exponent"] or 0) + scale)
    return [-value if match["minus"] else value]


def _cjk_value(text: str) -> Decimal:
    """Add up a number such as 3億5000万. A scale also multiplies the smaller terms before it, as in 2千5百万."""
    terms: list[Decimal] = []
    for digits, scale in re.findall(rf"([\d.]*)([{_CJK_SCALES}]?)", text.replace(",", "")):
        term, factor = Decimal(digits or 0), 10 ** _POWERS_OF_TEN.get(scale, 0)
        while scale and terms and terms[-1] < factor:
            term += terms.pop()
        terms.append(term * factor)
    return sum(terms, Decimal(0))


def _as_builtin(value: Decimal) -> float:
    if not math.isfinite(value):
        return math.inf
    return int(value) if value == value.to_integral_value() else float(value)
