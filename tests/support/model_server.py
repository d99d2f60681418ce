"""A loopback server that speaks the APIs of OpenAI, Anthropic, Gemini, Bedrock and Ollama, streamed or not.

    with ModelServer(lambda request: Say("Hi")) as server:
        OpenAI(base_url=server.url + "/v1", api_key="test")...
    assert len(server.requests) == 1

The script may return a text, a `Say` or a `Raw`. Every reply takes 100 input tokens, of which 20 were cached, and 10
output tokens, of which 3 were thinking, as far as its protocol can say so.
"""

import base64
import gzip
import itertools
import json
import struct
import threading
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)  # of (name, arguments)
    gate: threading.Event | None = None  # a stream waits for it before its last event
    cut: bool = False  # a stream ends half way


@dataclass
class Raw:
    body: object
    status: int = 200
    content_type: str = "application/json"


@dataclass
class Request:
    path: str
    body: dict
    headers: dict

    @property
    def text(self):
        return json.dumps(self.body)

    @property
    def has_tool_result(self):
        marks = ('"role": "tool"', '"tool_result"', '"function_call_output"', '"functionResponse"', '"toolResult"')
        return any(mark in self.text for mark in marks)


def weather_script(request):
    """Ask for `get_weather` if it is offered and has not answered yet."""
    if "get_weather" in request.text and not request.has_tool_result:
        return Say(calls=[("get_weather", {"city": "Paris"})])
    return Say("It is sunny in Paris.")


class ModelServer(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, script=weather_script, compress=False):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.script, self.compress, self.requests, self.ids = script, compress, [], itertools.count(1)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        pass  # clients leave streams early


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        body = json.loads(gzip.decompress(data) if self.headers.get("content-encoding") == "gzip" else data)
        request = Request(self.path, body, {name.lower(): value for name, value in self.headers.items()})
        self.server.requests.append(request)
        say = self.server.script(request)
        if isinstance(say, Raw):
            return self._send(
                say.body if isinstance(say.body, str) else json.dumps(say.body), say.status, say.content_type
            )
        say = Say(say) if isinstance(say, str) else say
        number, path = next(self.server.ids), self.path.partition("?")[0]
        calls = [(f"call_{number}_{index}", name, args) for index, (name, args) in enumerate(say.calls)]
        protocol, framing = next(((make, framing) for end, make, framing in _ROUTES if end in path), (None, None))
        if protocol is None:
            return self._send("{}", 404)
        whole, events = protocol(body, say.text, calls, number)
        if events and (body.get("stream", "/api/" in path) or "stream" in path.rpartition("/")[2]):
            return self._stream(say, *framing(events))
        self._send(json.dumps(whole))

    def _send(self, text, status=200, content_type="application/json"):
        data = gzip.compress(text.encode()) if self.server.compress else text.encode()
        self._head(status, content_type, "content-length", len(data))
        self.wfile.write(data)

    def _stream(self, say, content_type, chunks):
        self._head(200, content_type, "transfer-encoding", "chunked")
        packer = zlib.compressobj(wbits=31)
        for index, chunk in enumerate(chunks[: len(chunks) // 2] if say.cut else chunks):
            if say.gate and index == len(chunks) - 1:
                say.gate.wait(20)
            self._chunk(packer.compress(chunk) + packer.flush(zlib.Z_SYNC_FLUSH) if self.server.compress else chunk)
        if self.server.compress:
            self._chunk(packer.flush())
        self._chunk(b"")

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _head(self, status, content_type, *length):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header(*length)
        if self.server.compress:
            self.send_header("content-encoding", "gzip")
        self.end_headers()


def _pieces(text):
    return [text[start : start + 8] for start in range(0, len(text), 8)]


def _chat(body, text, calls, number):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    usage |= {"prompt_tokens_details": {"cached_tokens": 20}, "completion_tokens_details": {"reasoning_tokens": 3}}
    head = {"id": f"chatcmpl-{number}", "created": 1, "model": body.get("model")}
    message, finish = {"role": "assistant", "content": text or None}, "tool_calls" if calls else "stop"
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in _pieces(text))]
    for index, (id, name, args) in enumerate(calls):
        call = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        message.setdefault("tool_calls", []).append(call)
        deltas.append({"tool_calls": [call | {"index": index, "function": {"name": name, "arguments": ""}}]})
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in _pieces(json.dumps(args))
        ]
    chunk = head | {"object": "chat.completion.chunk"}
    events = [chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    events.append(chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if (body.get("stream_options") or {}).get("include_usage"):
        events.append(chunk | {"choices": [], "usage": usage})
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    return head | {"object": "chat.completion", "choices": choices, "usage": usage}, [*events, "[DONE]"]


def _responses(body, text, calls, number):
    part = {"type": "output_text", "text": text, "annotations": []}
    message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": [part]}
    items = [message] * bool(text) + [
        {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": json.dumps(args)}
        for id, name, args in calls
    ]
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    usage |= {
        "input_tokens_details": {"cached_tokens": 20, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 3},
    }
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": body["model"], "tools": []}
    head |= {"tool_choice": "auto", "parallel_tool_calls": True}
    whole = head | {"status": "completed", "output": items, "usage": usage}
    events = [{"type": "response.created", "response": head | {"status": "in_progress", "output": []}}]
    for index, item in enumerate(items):
        at, is_text = {"output_index": index, "item_id": item["id"], "content_index": 0}, item is message
        empty = {"content": []} if is_text else {"arguments": ""}
        events.append({"type": "response.output_item.added", "item": item | empty, **at})
        events += [{"type": "response.content_part.added", "part": part | {"text": ""}, **at}] * is_text
        kind = "response.output_text.delta" if is_text else "response.function_call_arguments.delta"
        events += [
            {"type": kind, "delta": piece, "logprobs": [], **at}
            for piece in _pieces(text if is_text else item["arguments"])
        ]
        events.append({"type": "response.output_item.done", "item": item, **at})
    events.append({"type": "response.completed", "response": whole})
    return whole, [event | {"sequence_number": index} for index, event in enumerate(events)]


def _anthropic(body, text, calls, number):
    blocks = [{"type": "text", "text": text}] * bool(text)
    blocks += [{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in calls]
    usage = {"input_tokens": 80, "cache_read_input_tokens": 20, "output_tokens": 10}
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body.get("model", "claude")}
    stop = {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None}
    events = [{"type": "message_start", "message": head | {"content": [], "usage": usage | {"output_tokens": 1}}}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": piece} for piece in _pieces(text)]
        else:
            pieces = _pieces(json.dumps(block["input"]))
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": stop, "usage": {"output_tokens": 10}}, {"type": "message_stop"}]
    return head | stop | {"content": blocks, "usage": usage}, events


def _gemini(body, text, calls, number):
    def reply(parts, last=True):
        candidate = {"content": {"role": "model", "parts": parts}} | ({"finishReason": "STOP"} if last else {})
        return {"candidates": [candidate], "usageMetadata": usage if last else {"promptTokenCount": 100}}

    usage = {"promptTokenCount": 100, "cachedContentTokenCount": 20, "candidatesTokenCount": 7, "thoughtsTokenCount": 3}
    asked = [{"functionCall": {"name": name, "args": args}} for _, name, args in calls]
    parts = [{"text": piece} for piece in _pieces(text)] + asked
    events = [reply([part], part is parts[-1]) for part in parts]
    return reply([{"text": text}] * bool(text) + asked), events


def _converse(body, text, calls, number):
    blocks = [{"text": text}] * bool(text)
    blocks += [{"toolUse": {"toolUseId": id, "name": name, "input": args}} for id, name, args in calls]
    usage = {"inputTokens": 80, "cacheReadInputTokens": 20, "outputTokens": 10, "totalTokens": 110}
    stop, counts = {"stopReason": "tool_use" if calls else "end_turn"}, {"usage": usage, "metrics": {"latencyMs": 1}}
    events = [("messageStart", {"role": "assistant"})]
    for index, block in enumerate(blocks):
        at = {"contentBlockIndex": index}
        if use := block.get("toolUse"):
            events.append(
                ("contentBlockStart", at | {"start": {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}})
            )
            deltas = [{"toolUse": {"input": piece}} for piece in _pieces(json.dumps(use["input"]))]
        else:
            deltas = [{"text": piece} for piece in _pieces(text)]
        events += [*(("contentBlockDelta", at | {"delta": delta}) for delta in deltas), ("contentBlockStop", at)]
    events += [("messageStop", stop), ("metadata", counts)]
    return {"output": {"message": {"role": "assistant", "content": blocks}}} | stop | counts, events


def _invoke(body, text, calls, number):
    if "inputText" in body:
        return {"embedding": [0.1, 0.2], "inputTextTokenCount": 100}, None
    if "prompt" in body:
        whole, events = (
            {"generation": text, "prompt_token_count": 100, "generation_token_count": 10},
            [{"generation": piece} for piece in _pieces(text)],
        )
    else:
        whole, events = _anthropic(body, text, calls, number)
    events[-1]["amazon-bedrock-invocationMetrics"] = {"inputTokenCount": 100, "outputTokenCount": 10}
    return whole, [("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}) for event in events]


def _ollama(body, text, calls, number):
    def reply(text, calls=(), done=False):
        asked = {"tool_calls": [{"function": {"name": name, "arguments": args}} for _, name, args in calls]}
        message = {"role": "assistant", "content": text} | (asked if calls else {})
        said = {"message": message} if "messages" in body else {"response": text}
        counts = {"done_reason": "stop", "prompt_eval_count": 100, "eval_count": 10} if done else {}
        return {"model": body["model"], "created_at": "2026-01-01T00:00:00Z", "done": done} | said | counts

    return reply(text, calls, True), [*map(reply, _pieces(text)), reply("", calls), reply("", done=True)]


def _embeddings(body, text, calls, number):
    given = body.get("input", body.get("requests"))
    vectors = [[0.1, 0.2]] * (len(given) if isinstance(given, list) else 1)
    if "requests" in body:
        return {"embeddings": [{"values": vector} for vector in vectors]}, None
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    return {
        "object": "list",
        "model": body["model"],
        "data": data,
        "usage": {"prompt_tokens": 100, "total_tokens": 100},
    }, None


def _ollama_embeddings(body, text, calls, number):
    return {"model": body["model"], "embeddings": [[0.1, 0.2]], "prompt_eval_count": 100}, None


def _sse(events):
    def encode(event):
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()

    return "text/event-stream", [encode(event) for event in events]


def _lines(events):
    return "application/x-ndjson", [f"{json.dumps(event)}\n".encode() for event in events]


def _frames(events):
    def encode(kind, payload):
        fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
        headers = b"".join(
            struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
            for name, value in fields.items()
        )
        data = json.dumps(payload).encode()
        frame = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
        frame += struct.pack(">I", zlib.crc32(frame)) + headers + data
        return frame + struct.pack(">I", zlib.crc32(frame))

    return "application/vnd.amazon.eventstream", [encode(*event) for event in events]


_ROUTES = (
    ("/chat/completions", _chat, _sse),
    ("/v1/responses", _responses, _sse),
    ("/api/embed", _ollama_embeddings, None),
    ("/embeddings", _embeddings, None),
    (":batchEmbedContents", _embeddings, None),
    ("/v1/messages", _anthropic, _sse),
    ("enerateContent", _gemini, _sse),
    ("/converse", _converse, _frames),
    ("/invoke", _invoke, _frames),
    ("/api/chat", _ollama, _lines),
    ("/api/generate", _ollama, _lines),
)
