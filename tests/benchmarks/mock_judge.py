"""A judge on loopback that passes everything after 50 ms. It is as lean as can be, so that it times the clients.

The model "agent" takes 1 s to call the tool that the question's first word names, and 1 s to repeat its result.
The model "instant" does not wait.

It prints its port. GET /calls gives the number of completions since the last such request.
"""

import asyncio
import json

DELAY, AGENT_DELAY = 0.05, 1.0
VERDICT = json.dumps({"reason": "fine", "pass": True, "score": 1})


def tool_call(name, arguments):
    calls = [{"index": 0, "id": "call", "type": "function", "function": {"name": name, "arguments": arguments}}]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def answer(request):
    if request.get("model") == "agent":
        last = request["messages"][-1]
        if last["role"] == "tool":
            return {"role": "assistant", "content": last["content"]}
        name, item = last["content"].split()
        return tool_call(name, json.dumps({"item": item}))
    if tools := request.get("tools"):  # pydantic-evals asks for structure through a tool
        return tool_call(tools[0]["function"]["name"], VERDICT)
    return {"role": "assistant", "content": VERDICT}


def completion(request):
    message = answer(request)
    finish = "tool_calls" if "tool_calls" in message else "stop"
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    choice = {"index": 0, "finish_reason": finish, "delta" if request.get("stream") else "message": message}
    body = {"id": "mock", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}
    if request.get("stream"):
        return "text/event-stream", f"data: {json.dumps(body)}\n\ndata: [DONE]\n\n"
    return "application/json", json.dumps(body)


class Connection(asyncio.Protocol):
    calls = 0

    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        head, blank_line, body = self.received.partition(b"\r\n\r\n")
        if not blank_line or len(body) < int((head.lower().partition(b"content-length:")[2].split() or [0])[0]):
            return
        self.received = b""
        if head.startswith(b"POST /v1/chat/completions"):
            Connection.calls += 1
            request = json.loads(body)
            delay = {"agent": AGENT_DELAY, "instant": 0}.get(request.get("model"), DELAY)
            asyncio.get_running_loop().call_later(delay, self.reply, 200, *completion(request))
        elif head.startswith(b"GET /calls"):
            calls, Connection.calls = Connection.calls, 0
            self.reply(200, "text/plain", str(calls))
        else:  # such as a peer's telemetry, which is sent here as to a proxy
            self.reply(403, "text/plain", "")

    def reply(self, status, kind, text):
        head = f"HTTP/1.1 {status} Mock\r\ncontent-type: {kind}\r\ncontent-length: {len(text)}\r\n\r\n"
        self.transport.write((head + text).encode())


async def serve():
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve())
