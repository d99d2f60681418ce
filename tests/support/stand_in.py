"""A model server on loopback that speaks Chat Completions, Responses and Anthropic's Messages, and can misbehave.

    with StandIn(lambda request: {"score": 1}) as server:
        judge = Judge("openai/any", "Rate it.", base_url=server.url)
        server.queue(rate_limit(1), reset())  # the next two requests get these instead

An answer is text, a dict (sent as JSON text), a `Reply`, or a fault: `error`, `rate_limit`, `echo_key`, `cut_off`,
`broken_body`, `raw`, `reset`, `stall` or `drip`. Pass one answer, or a function from the `Received` to an answer.
"""

import json
import socket
import socketserver
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

KEY = "sk-stand-in-0123456789"
SCHEMA_NOTE = "Reply with JSON only, and no other text."


@dataclass
class Received:
    """One request. Header names are in lower case, and `number` counts from 0."""

    number: int
    path: str
    headers: dict
    body: dict

    @property
    def protocol(self):
        ending = self.path.partition("?")[0].rpartition("/")[2]
        return {"messages": "anthropic", "responses": "responses"}.get(ending, "openai")

    @property
    def model(self):
        return self.body.get("model")

    @property
    def messages(self):
        if self.protocol == "responses":
            return [item for item in self.body["input"] if "role" in item]
        return self.body.get("messages", [])

    @property
    def system(self):
        text = self.body.get("system") or self.body.get("instructions")
        return text or "".join(m["content"] for m in self.messages if m["role"] == "system")

    @property
    def instructions(self):
        """The system text, without the description of the schema."""
        return self.system.partition(SCHEMA_NOTE)[0].removesuffix("\n\n")

    @property
    def prompt(self):
        """The last user text."""
        texts = [m["content"] for m in self.messages if m["role"] == "user" and isinstance(m["content"], str)]
        return texts[-1] if texts else ""

    @property
    def schema(self):
        """The schema sent for the server to enforce, if any."""
        holder = self.body.get("response_format", {}).get("json_schema") or self.body.get("text", {}).get("format")
        return (holder or self.body.get("output_config", {}).get("format") or {}).get("schema")

    @property
    def tool_results(self):
        if self.protocol == "responses":
            return [item["output"] for item in self.body["input"] if item.get("type") == "function_call_output"]
        blocks = [block for m in self.messages if isinstance(m["content"], list) for block in m["content"]]
        return [part["content"] for part in [*self.messages, *blocks] if {"tool_call_id", "tool_use_id"} & set(part)]

    @property
    def key(self):
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        return bearer or self.headers.get("x-api-key") or self.headers.get("api-key")


@dataclass
class Reply:
    """A 200. `tool_calls` holds (name, arguments) pairs, and `finish` is the protocol's own word or "length"."""

    text: str = ""
    tool_calls: list = field(default_factory=list)
    finish: str | None = None
    input_tokens: int = 90
    output_tokens: int = 10

    def body(self, request):
        calls = [(f"call_{request.number}_{n}", name, args) for n, (name, args) in enumerate(self.tool_calls)]
        if request.protocol == "responses":
            return self._response(request, calls)
        if request.protocol == "anthropic":
            blocks = [{"type": "text", "text": self.text}] if self.text else []
            blocks += [{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in calls]
            stop = "max_tokens" if self.finish == "length" else self.finish or ("tool_use" if calls else "end_turn")
            usage = {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens}
            return {"type": "message", "role": "assistant", "content": blocks, "stop_reason": stop, "usage": usage}
        message = {"role": "assistant", "content": self.text or None}
        if calls:
            message["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": _text(args)}}
                for id, name, args in calls
            ]
        choice = {"index": 0, "message": message, "finish_reason": self.finish or ("tool_calls" if calls else "stop")}
        usage = {"prompt_tokens": self.input_tokens, "completion_tokens": self.output_tokens}
        usage["total_tokens"] = self.input_tokens + self.output_tokens
        return {
            "id": "stand-in",
            "object": "chat.completion",
            "model": request.model,
            "choices": [choice],
            "usage": usage,
        }

    def _response(self, request, calls):
        output = [{"type": "reasoning", "id": f"rs_{request.number}", "summary": [], "encrypted_content": "sealed"}]
        if self.text:
            content = [{"type": "output_text", "text": self.text, "annotations": []}]
            output += [{"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}]
        output += [
            {"type": "function_call", "call_id": id, "name": name, "arguments": _text(args)} for id, name, args in calls
        ]
        reason = "max_output_tokens" if self.finish == "length" else self.finish
        return {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": {"reason": reason} if reason else None,
            "error": None,
            "output": output,
            "usage": {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens},
        }


@dataclass
class Fault:
    act: object  # a function of the handler and the request


def raw(status, body, headers=None):
    """Exactly this body: text, or data to send as JSON."""
    return Fault(lambda handler, request: handler.respond(status, _text(body), headers))


def error(status=500, message="the stand-in failed", *, headers=None, **fields):
    """Unless `headers` is given, it asks for a retry after 1 ms, so that tests do not wait."""
    headers = {"retry-after-ms": "1"} if headers is None else headers
    return raw(status, {"error": {"message": message, **fields}}, headers)


def rate_limit(retry_after=0):
    return error(429, "slow down", headers={"retry-after": str(retry_after)}, type="rate_limit_error")


def echo_key(status=401):
    return Fault(lambda handler, request: error(status, f"Incorrect API key: {request.key}").act(handler, request))


def cut_off(text='{"reason": "it was going we'):
    """A reply that ran into the token limit."""
    return Reply(text, finish="length")


def broken_body():
    """A 200 whose own JSON stops halfway."""
    return raw(200, '{"choices": [{"message": {"content": "hal')


def reset():
    def act(handler, request):
        linger = struct.pack("HH" if hasattr(socket, "SIO_RCVALL") else "ii", 1, 0)
        handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        handler.close_connection = True

    return Fault(act)


def stall():
    """No reply, until the client hangs up or the server closes."""

    def act(handler, request):
        handler.close_connection = True
        handler.connection.recv(1)

    return Fault(act)


def drip(interval=0.02, *, in_headers=False):
    """One byte after another, without end."""

    def act(handler, request):
        handler.close_connection = True
        head = b"x-slow: " if in_headers else b"content-length: 100000000\r\n\r\n"
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n" + head)
        while not handler.server.stand_in.closed.wait(interval):
            handler.wfile.write(b" ")

    return Fault(act)


def _text(value):
    return value if isinstance(value, str) else json.dumps(value)


class StandIn:
    """`reject` names request fields that get a 400, such as "temperature"; "json_schema" stands for any schema."""

    def __init__(self, answer="ok", *, reject=(), tls=None):
        self.answer = answer
        self.reject = reject
        self.requests = []
        self.in_flight = self.peak_in_flight = self.connections = 0
        self.closed = threading.Event()
        self._changed = threading.Condition()
        self._queued = []
        self._released = threading.Event()
        self._released.set()
        self._sockets = set()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_address[1]}"
        self.url = f"{self.origin}/v1"  # a base_url for either protocol

    @property
    def environment(self):
        """Variables that send "openai/…" and "anthropic/…" here."""
        urls = {"OPENAI_BASE_URL": self.url, "ANTHROPIC_BASE_URL": self.origin}
        return {**urls, "OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self.release()
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._sockets):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def queue(self, *answers):
        """Give these to the next requests, one each."""
        with self._changed:
            self._queued += answers

    def hold(self):
        """Take requests, but answer none until `release`."""
        self._released.clear()

    def release(self):
        self._released.set()

    def wait_for_requests(self, count, timeout=30):
        with self._changed:
            arrived = self._changed.wait_for(lambda: len(self.requests) >= count, timeout)
        assert arrived, f"{len(self.requests)} of {count} requests arrived"

    def _receive(self, path, headers, body):
        with self._changed:
            request = Received(len(self.requests), path, headers, body)
            self.requests.append(request)
            self.in_flight += 1
            self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
            answer = self._refusal(request) or (self._queued.pop(0) if self._queued else self.answer)
            self._changed.notify_all()
        try:
            self._released.wait()
            return request, answer(request) if callable(answer) else answer
        finally:
            with self._changed:  # before the reply leaves, or the client's next request could overlap this one
                self.in_flight -= 1

    def _refusal(self, request):
        for name in self.reject:
            if name == "json_schema" and request.schema is not None:
                return error(400, "response_format of type json_schema is not supported")
            if name in request.body:
                return error(400, f"Unsupported parameter: '{name}'", param=name, code="unsupported_parameter")
        return None


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def shutdown_request(self, request):
        request.close()  # with no orderly shutdown first, so that `reset` is a reset


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        stand_in = self.server.stand_in
        with stand_in._changed:
            stand_in.connections += 1
            stand_in._sockets.add(self.connection)
        with suppress(OSError):  # the client hung up
            super().handle()
        stand_in._sockets.discard(self.connection)

    def do_POST(self):
        size = int(self.headers.get("content-length", 0))
        content = self.rfile.read(size)
        if len(content) < size:  # the client died while sending
            self.close_connection = True
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        request, answer = self.server.stand_in._receive(self.path, headers, json.loads(content or "{}"))
        if isinstance(answer, Fault):
            answer.act(self, request)
        else:
            reply = answer if isinstance(answer, Reply) else Reply(_text(answer))
            self.respond(200, json.dumps(reply.body(request)))

    def respond(self, status, text, headers=None):
        body = text.encode()
        headers = {"content-type": "application/json", "content-length": len(body), **(headers or {})}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.wfile.write(f"HTTP/1.1 {status} Stand-in\r\n{lines}\r\n".encode() + body)

    def log_message(self, *_):
        pass
