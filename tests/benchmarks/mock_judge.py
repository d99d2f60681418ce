"""A judge on loopback that passes everything after 50 ms. It is as lean as can be, so that it times the clients.

It prints its port. GET /calls gives the number of completions since the last such request.
"""

import asyncio
import json

DELAY = 0.05
VERDICT = json.dumps({"reason": "fine", "pass": True, "score": 1})


def completion(request):
    message, finish = {"role": "assistant", "content": VERDICT}, "stop"
    if tools := request.get("tools"):  # pydantic-evals asks for structure through a tool
        function = {"name": tools[0]["function"]["name"], "arguments": VERDICT}
        calls = [{"index": 0, "id": "call", "type": "function", "function": function}]
        message, finish = {"role": "assistant", "content": None, "tool_calls": calls}, "tool_calls"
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
            asyncio.get_running_loop().call_later(DELAY, self.reply, 200, *completion(json.loads(body)))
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
