"""Assembles the events of a streamed reply into the body that the same request gives without streaming."""

from binascii import a2b_base64
from typing import Any

import msgspec

from evaltui.replay.exchange import ProtocolName
from evaltui.replay.protocols.framing import DONE
from evaltui.traces.shapes import get, members

Json = dict[str, Any]
BEDROCK_METRICS = "amazon-bedrock-invocationMetrics"
# Some servers repeat these fields whole in every delta.
_LABELS = frozenset({"role", "id", "type", "index", "format", "model", "created_at", "channel"})


class Assembler:
    """Takes a stream's events one by one."""

    def __init__(self) -> None:
        self.has_content = False  # some text, thinking or part of a tool call has come
        self.stopped = False  # the model has said why it stops; token counts may still follow
        self.ended = False  # the protocol's last event has come
        self._body: Json = {}

    def add(self, event: Json) -> None:
        raise NotImplementedError

    def body(self) -> Json:
        """Return the reply so far."""
        return self._body


def _extend(whole: Json, delta: Json) -> None:
    """Add a delta's texts, lists and objects to those that came before."""
    for name, piece in delta.items():
        before = whole.get(name)
        if before is None or (not before and piece):
            whole[name] = piece
        elif type(piece) is dict and type(before) is dict:
            _extend(before, piece)
        elif type(piece) is type(before) and type(piece) in (str, list):
            if name not in _LABELS and not (name == "name" and piece == before):
                whole[name] += piece
        elif piece is not None:
            whole[name] = piece


class OpenAIChoices(Assembler):
    """Chat completions, and the older text completions."""

    def __init__(self) -> None:
        super().__init__()
        self._choices: dict[int, Json] = {}

    def add(self, event: Json) -> None:
        if event is DONE:
            self.stopped = self.ended = True
            return
        self._body |= {name: event[name] for name in ("model", "service_tier") if event.get(name)}
        if usage := event.get("usage") or get(event.get("x_groq") or {}, "usage"):
            self._body["usage"] = usage
        for piece in event.get("choices") or ():
            choice = self._choices.setdefault(
                piece.get("index") or 0, {"message": {"role": "assistant", "content": ""}}
            )
            delta = piece.get("delta") or {"content": piece.get("text")}
            self.has_content = self.has_content or any(value for name, value in delta.items() if name not in _LABELS)
            for call in delta.pop("tool_calls", None) or ():
                self._add_call(choice["message"].setdefault("tool_calls", []), call)
            _extend(choice["message"], delta)
            if reason := piece.get("finish_reason"):
                choice["finish_reason"], self.stopped = reason, True

    @staticmethod
    def _add_call(calls: list[Json], piece: Json) -> None:
        """Add a piece of a tool call. A new id begins a new call, since some servers give all calls the same index."""
        for call in reversed(calls):
            if call.get("index") == piece.get("index") and (not piece.get("id") or piece["id"] == call.get("id")):
                _extend(call, piece)
                return
        calls.append(piece)

    def body(self) -> Json:
        return self._body | {"choices": [choice for _, choice in sorted(self._choices.items())]}


class OpenAIResponse(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []

    def add(self, event: Json) -> None:
        kind = event.get("type", "")
        if kind.endswith(".delta"):
            self.has_content = True
        elif kind == "response.output_item.done":
            self.has_content = True
            self._items.append(event["item"])
        elif "response" in event:
            self._body = event["response"]
            self.stopped = self.ended = kind in ("response.completed", "response.incomplete", "response.failed")

    def body(self) -> Json:
        return self._body | {"output": self._body.get("output") or self._items}


class AnthropicMessage(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, Json] = {}

    def add(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "message_start":
            self._body = event["message"]
        elif kind == "content_block_start":
            block = self._blocks[event["index"]] = event["content_block"]
            self.has_content |= "name" in block
        elif kind == "content_block_delta":
            self.has_content = True
            _extend(self._blocks.setdefault(event["index"], {}), event["delta"])
        elif kind == "message_delta":
            self.stopped = True
            counts = {name: tokens for name, tokens in (event.get("usage") or {}).items() if tokens is not None}
            self._body |= event["delta"] | {"usage": (self._body.get("usage") or {}) | counts}
        elif kind == "message_stop":
            self.stopped = self.ended = True

    def body(self) -> Json:
        blocks = [
            block | {"input": text} if (text := block.get("partial_json")) else block for block in self._blocks.values()
        ]
        return self._body | {"content": [*members(self._body, "content"), *blocks]}


class GeminiResponse(Assembler):
    """Gemini's stream, which has no last event: it ends with the connection."""

    def __init__(self) -> None:
        super().__init__()
        self._candidate: Json = {}
        self._parts: list[Json] = []

    def add(self, event: Json) -> None:
        self._body |= event
        self.stopped |= bool(get(event, "promptFeedback", "blockReason"))
        for candidate in members(event, "candidates"):
            if not candidate.get("index"):
                self._candidate |= candidate
                self.stopped |= bool(candidate.get("finishReason"))
                self._parts += members(candidate.get("content"), "parts")
        self.has_content = bool(self._parts)

    def body(self) -> Json:
        parts: list[Json] = []
        for part in self._parts:
            if parts and "text" in part and "text" in parts[-1] and part.get("thought") == parts[-1].get("thought"):
                parts[-1] = parts[-1] | {"text": parts[-1]["text"] + part["text"]}
            else:
                parts.append(part)
        candidates = [self._candidate | {"content": {"role": "model", "parts": parts}}] if self._candidate else []
        return self._body | {"candidates": candidates}


class ConverseResponse(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, Json] = {}

    def add(self, event: Json) -> None:
        if piece := event.get("contentBlockStart") or event.get("contentBlockDelta"):
            self.has_content = True
            block = self._blocks.setdefault(piece.get("contentBlockIndex", 0), {})
            _extend(block, piece.get("start") or piece.get("delta") or {})
        elif "messageStop" in event:
            self._body["stopReason"], self.stopped = event["messageStop"].get("stopReason"), True
        elif "metadata" in event:
            self._body["usage"], self.ended = event["metadata"].get("usage"), self.stopped

    def body(self) -> Json:
        content = [
            {"reasoningContent": {"reasoningText": block["reasoningContent"]}}
            if "reasoningContent" in block
            else {name: value for name, value in block.items() if name != "citation"}
            for block in self._blocks.values()
        ]
        return self._body | {"output": {"message": {"role": "assistant", "content": content}}}


class OllamaResponse(Assembler):
    def add(self, event: Json) -> None:
        _extend(self._body, event)
        said = event.get("message") or event
        self.has_content = self.has_content or any(map(said.get, ("content", "response", "thinking", "tool_calls")))
        self.stopped = self.ended = event.get("done") is True


class _InvokedText(Assembler):
    """The models on Bedrock that stream plain text: Llama, Titan, Mistral and Command."""

    def add(self, event: Json) -> None:
        piece = "" if event.get("is_finished") and "response" in event else generated_text(event)
        self._body["generation"] = self._body.get("generation", "") + (piece or "")
        self.has_content = bool(self._body["generation"])


def generated_text(body: Json) -> str | None:
    """Return the text of a reply in one of the formats that have no messages, or None for any other."""
    first = next(
        (found[0] for name in ("choices", "results", "outputs", "generations") if (found := body.get(name))), body
    )
    texts = (get(first, name) for name in ("text", "generation", "outputText", "completion"))
    return next((text for text in texts if isinstance(text, str)), None)


class InvokedModel(Assembler):
    """Bedrock's InvokeModel, whose events wrap those of the model's own protocol."""

    def __init__(self) -> None:
        super().__init__()
        self._inner: Assembler | None = None

    def add(self, event: Json) -> None:
        if "chunk" not in event:
            return
        chunk = msgspec.json.decode(a2b_base64(event["chunk"]["bytes"]))
        inner = self._inner = self._inner or self._assembler_for(chunk)
        inner.add(chunk)
        if BEDROCK_METRICS in chunk:
            self._body[BEDROCK_METRICS] = chunk[BEDROCK_METRICS]
        self.has_content, self.ended = inner.has_content, inner.ended or BEDROCK_METRICS in chunk
        self.stopped = inner.stopped or self.ended

    @staticmethod
    def _assembler_for(first: Json) -> Assembler:
        if first.get("type") == "message_start":
            return AnthropicMessage()
        if "messageStart" in first:
            return ConverseResponse()
        return OpenAIChoices() if "choices" in first else _InvokedText()

    def body(self) -> Json:
        return (self._inner.body() if self._inner else {}) | self._body


ASSEMBLERS: dict[ProtocolName, type[Assembler]] = {
    "openai-chat": OpenAIChoices,
    "openai-completions": OpenAIChoices,
    "openai-responses": OpenAIResponse,
    "anthropic": AnthropicMessage,
    "gemini": GeminiResponse,
    "bedrock-converse": ConverseResponse,
    "bedrock-invoke": InvokedModel,
    "ollama-chat": OllamaResponse,
    "ollama-generate": OllamaResponse,
}
