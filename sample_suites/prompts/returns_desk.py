"""A shop's returns desk, and two prompts for it."""

from models import AGENT_MODEL

from evaltui import Agent

POLICY = """\
Returns are free within 30 days. Start one under Orders.
Refunds take 5 working days. Check the card that you paid with.
Exchanges are sent within 2 days. Pick the new size under Orders.
Damaged goods are replaced at no cost. Send us a photo.
Gift cards cannot be returned.
"""

PROMPTS = {
    "brief": "Answer in one sentence.",
    "guiding": "Answer in one sentence, then give the next step if there is one.",
}


def answer(question, prompt):
    return Agent(model=AGENT_MODEL, instructions=f"{prompt}\n\nPolicy:\n{POLICY}")(question)
