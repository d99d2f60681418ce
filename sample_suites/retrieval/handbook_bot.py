"""The workflow under test: plain functions, which `@step` records while an eval runs."""

import re
from pathlib import Path

from models import AGENT_MODEL

from evaltui import Agent, step

PASSAGES = Path(__file__).with_name("handbook.txt").read_text(encoding="utf-8").splitlines()

writer = Agent(model=AGENT_MODEL, instructions="Answer in one sentence, from the passages alone.")


def keywords(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))


@step
def retrieve(question: str) -> list[str]:
    return sorted(PASSAGES, key=lambda passage: -len(keywords(passage) & keywords(question)))[:2]


@step
def write(question: str, passages: list[str]) -> str:
    messages = writer("\n".join(["Passages:", *passages, f"Question: {question}"]))
    return messages[-1].content


def answer(question: str) -> str:
    return write(question, retrieve(question))
