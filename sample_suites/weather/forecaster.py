"""The agent under test: it finds the place that was meant, and reports its weather as JSON."""

from models import AGENT_MODEL

from evaltui import Agent

PLACES = [
    {"id": 1, "city": "Berlin", "region": "Berlin", "country": "Germany"},
    {"id": 2, "city": "Berlin", "region": "New Hampshire", "country": "United States"},
    {"id": 3, "city": "Berlin", "region": "Maryland", "country": "United States"},
]
WEATHER = {1: {"celsius": 14, "sky": "rain"}, 2: {"celsius": -3, "sky": "snow"}, 3: {"celsius": 21, "sky": "clear"}}

INSTRUCTIONS = """\
You report the weather. Many places share a name, so pick the one whose region or country the user names.
Reply with JSON only, with the keys "city", "region", "country", "celsius" and "sky".
"""


def find_places(city: str) -> list[dict]:
    """List the places of this name, the largest first."""
    return [place for place in PLACES if place["city"].lower() == city.lower()]


def get_weather(place_id: int) -> dict:
    """The weather now, at a place from find_places."""
    return WEATHER[place_id]


forecaster = Agent(model=AGENT_MODEL, instructions=INSTRUCTIONS, tools=[find_places, get_weather])
