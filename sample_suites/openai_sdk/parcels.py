"""A tool loop on the OpenAI SDK. It knows nothing of evaltui."""

import json

from openai import OpenAI

client = OpenAI()
INSTRUCTIONS = "You track parcels. Look a parcel up before you answer, and reply in one sentence."
PARCELS = {"P-100": "out for delivery", "P-200": "held at customs"}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "track",
            "description": "Tell where a parcel is.",
            "parameters": {"type": "object", "properties": {"parcel": {"type": "string"}}, "required": ["parcel"]},
        },
    }
]


def track(parcel):
    return PARCELS.get(parcel, "not known to us")


def answer(question):
    messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": question}]
    while True:
        message = client.chat.completions.create(model="gpt-5-mini", messages=messages, tools=TOOLS).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = track(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
