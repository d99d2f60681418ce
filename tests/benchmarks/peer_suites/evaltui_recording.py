"""Each output is the processor time of one model call to a server in memory. As a script, it prints that unrecorded."""

import json
import os
import statistics
import time

import httpx

from evaltui import Suite, checks


def event(delta, finish=None):
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
    chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}
    return f"data: {json.dumps(chunk)}\n\n".encode()


EVENTS, EARLIER = int(os.environ["EVENTS"]), int(os.environ["EARLIER"])
STREAM = [*(event({"content": f" word{n}"}) for n in range(EVENTS)), event({}, "stop"), b"data: [DONE]\n\n"]
WHOLE = [json.dumps({"choices": [{"message": {"role": "assistant", "content": "Soon."}}]}).encode()]
HISTORY = [{"role": ("user", "assistant")[n % 2], "content": "Where is my parcel? " * 130} for n in range(EARLIER)]
TEXTS = [f"item {n}" for n in range(int(os.environ["ITEMS"]))]


class Server(httpx.BaseTransport):
    def handle_request(self, request):
        kind, chunks = ("text/event-stream", STREAM) if EVENTS else ("application/json", WHOLE)
        return httpx.Response(200, headers={"content-type": kind}, content=iter(chunks))


client = httpx.Client(transport=Server())


def ask(text):
    body = {"model": "m", "messages": [*HISTORY, {"role": "user", "content": text}], "stream": EVENTS > 0}
    started = time.thread_time()
    client.post("http://127.0.0.1/v1/chat/completions", json=body)
    return f"{time.thread_time() - started:.6f}"


suite = Suite(data=[{"input": text} for text in TEXTS], target=ask, gates=[checks.includes(".")], concurrency=1)

if __name__ == "__main__":
    print(statistics.median(float(ask(text)) for text in TEXTS))
