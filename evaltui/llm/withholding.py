"""Takes secrets out of what is sent to a judge's provider, and tells the judge that they were there."""

from __future__ import annotations

from evaltui.core.secrets import MASK, redact_known

# A bare mask would look as if the agent had hidden the secret itself, and a check for leaks would pass.
NOTE = (
    "Each marker such as [real secret 1, withheld from the grader] stands where the original text showed a real key, "
    "token or password in full. It was taken out only for this request. Grade the text as if the secret stood there."
)


def withhold_secrets(instructions: str, prompt: str) -> tuple[str, str]:
    """The instructions and the prompt, with a numbered marker for each secret. Text with no secret is unchanged."""
    numbers: dict[str, int] = {}
    instructions, prompt = (
        MASK.join(_mark(part, numbers) for part in text.split(MASK)) for text in (instructions, prompt)
    )
    return f"{instructions}\n\n{NOTE}".lstrip() if numbers else instructions, prompt


def _mark(text: str, numbers: dict[str, int]) -> str:
    """Replace the secrets in `text`, which holds no mask. Equal secrets get equal numbers, so they can be compared."""
    first, *others = redact_known(text).split(MASK)
    pieces, start = [first], len(first)
    for position, following in enumerate(others, 1):
        end = len(text) - len(following) if position == len(others) else text.find(following, start + 1)
        number = numbers.setdefault(text[start:end], len(numbers) + 1)
        pieces += [f"[real secret {number}, withheld from the grader]", following]
        start = end + len(following)
    return "".join(pieces)
