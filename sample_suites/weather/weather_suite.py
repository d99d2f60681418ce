"""Three different Berlins, checked field by field against structured ground truth. No judge is needed."""

from forecaster import find_places, forecaster, get_weather

from evaltui import Case, Suite, checks, scorers

suite = Suite(
    name="weather",
    data=[
        Case(
            id="germany",
            input="What's the weather in Berlin?",
            ground_truth={"region": "Berlin", "country": "Germany", "celsius": 14},
        ),
        Case(
            id="new-hampshire",
            input="How cold is it in Berlin, New Hampshire?",
            ground_truth={"region": "New Hampshire", "country": "United States", "celsius": -3},
        ),
        Case(
            id="maryland",
            input="I'm driving through Maryland. Will I need an umbrella in Berlin?",
            ground_truth={"region": "Maryland", "country": "United States", "celsius": 21},
        ),
    ],
    target=forecaster,
    gates=[
        checks.tool_order([find_places, get_weather]),
        scorers.field_match(),
    ],
    scorers=[checks.max_tool_calls(2)],
)
