import json
import os

from openai import OpenAI

from evaltui import Suite, checks

client = OpenAI()


def stock(item):
    return f"{item}: 1000 left"


TOOLS = {
    "stock": stock,
    "price": lambda item: f"{item}: 5 dollars",
    "weight": lambda item: f"{item}: 2 kg",
    "origin": lambda item: f"{item}: from Peru",
}
PARAMETERS = {"type": "object", "properties": {"item": {"type": "string"}}}
OFFERED = [{"type": "function", "function": {"name": name, "parameters": PARAMETERS}} for name in TOOLS]


def answer(question):
    messages = [{"role": "user", "content": question}]
    while True:
        reply = client.chat.completions.create(model="agent", messages=messages, tools=OFFERED).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply)
        for call in reply.tool_calls:
            result = TOOLS[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


suite = Suite(
    data=[{"input": f"{list(TOOLS)[n % 4]} item-{n}"} for n in range(int(os.environ["ITEMS"]))],
    target=answer,
    gates=[checks.includes("item")],
    concurrency=int(os.environ["CONCURRENCY"]),
)
