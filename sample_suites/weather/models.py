"""An offline stand-in for the agent's model. Set SAMPLE_MODEL to use a real one."""

import os
import re
import time

from evaltui import ScriptedModel, ToolCall

LATENCY = 0.02  # seconds, so that you can watch results arrive


def forecaster(request):
    """Finds the places, picks one, gets its weather, and replies with the keys that its instructions quote."""
    time.sleep(LATENCY)
    found = {call.name: call.result for message in request.messages for call in message.tool_calls}
    city = re.search(r"\bin ([A-Z]\w+)", request.prompt)
    if not city or not {"find_places", "get_weather"} <= {tool.name for tool in request.tools}:
        return "I can't look that up."
    if "find_places" not in found:
        return ToolCall("find_places", {"city": city[1]})
    if not found["find_places"]:
        return f"I don't know {city[1]}."

    hints = request.prompt.replace(city[0], "") if "region or country" in request.instructions else ""
    place = max(found["find_places"], key=lambda place: (place["region"] in hints) + (place["country"] in hints))
    if "get_weather" not in found:
        return ToolCall("get_weather", {"place_id": place["id"]})
    return {key: value for key, value in (place | found["get_weather"]).items() if f'"{key}"' in request.instructions}


AGENT_MODEL = os.environ.get("SAMPLE_MODEL") or ScriptedModel(forecaster)
