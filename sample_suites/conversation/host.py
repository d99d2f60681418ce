"""The chat function under test: it takes table bookings over several turns."""

from models import AGENT_MODEL

from evaltui import Agent

INSTRUCTIONS = """\
You take bookings for a restaurant. Ask for the day and the number of people, and remember what the guest has said.
Book as soon as you know both, then confirm the day. Never book without both.
"""


def book_table(day: str, people: int) -> dict:
    """Book a table for a day of the week, such as Monday. It replaces the guest's earlier booking."""
    return {"day": day, "people": people, "table": 4 if people <= 4 else 9}


host = Agent(model=AGENT_MODEL, instructions=INSTRUCTIONS, tools=[book_table])


def chat(message: str, history: list[dict]):
    """A target with a `history` parameter gets the earlier turns, as chat messages."""
    return host([*history, {"role": "user", "content": message}])
