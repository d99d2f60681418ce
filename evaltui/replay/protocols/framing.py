"""Splits a streamed reply into events, as text, and turns a recorded reply back into bytes."""

import re
import struct
from binascii import crc32
from typing import Any

import msgspec

from evaltui.replay.exchange import RecordedReply

_AWS_TYPE = "application/vnd.amazon.eventstream"
_AWS_STRING = 7  # the type of every header that Bedrock sends
_BLANK_LINE = re.compile(rb"\n\r?\n")
_DATA_LINE = re.compile(r"^data: ?(.*?)\r?$", re.MULTILINE)
DONE = {"type": "[DONE]"}  # stands for OpenAI's last event, which is not JSON


class JsonLines:
    """Ollama's framing. The others differ in where an event ends, and in how it holds its JSON."""

    def __init__(self) -> None:
        self._rest = b""

    def split(self, data: bytes) -> list[str]:
        """Return the events that `data` completes."""
        data, start, events = self._rest + data, 0, []
        while end := self._end_of_event(data, start):
            events.append(self._text(data[start:end]))
            start = end
        self._rest = data[start:]
        return events

    def remainder(self) -> list[str]:
        """Return a last event that lacks its line break."""
        return [self._text(self._rest)] if self._rest.strip() else []

    def parse(self, event: str) -> Any:
        """Return an event's JSON value, or None if it only keeps the connection alive."""
        return msgspec.json.decode(event) if event.strip() else None

    def _end_of_event(self, data: bytes, start: int) -> int:
        return data.find(b"\n", start) + 1

    def _text(self, event: bytes) -> str:
        return event.decode()


class ServerSentEvents(JsonLines):
    def split(self, data: bytes) -> list[str]:
        if not self._rest and data.endswith(b"\n\n") and data.count(b"\n") == 2:  # one line, as most reads give
            return [data.decode()]
        return super().split(data)

    def parse(self, event: str) -> Any:
        data = "\n".join(_DATA_LINE.findall(event))
        return DONE if data.startswith("[DONE]") else super().parse(data)

    def _end_of_event(self, data: bytes, start: int) -> int:
        return match.end() if (match := _BLANK_LINE.search(data, start)) else 0


class _AwsEvent(msgspec.Struct):
    headers: dict[str, str]
    payload: str


class AwsEvents(JsonLines):
    """Bedrock's binary frames. Each is kept as JSON text, and parsed to the form that boto3 gives it."""

    def parse(self, event: str) -> Any:
        frame = msgspec.json.decode(event, type=_AwsEvent)
        if frame.headers.get(":message-type") != "event":
            return {"error": frame.payload or frame.headers}
        return {frame.headers[":event-type"]: msgspec.json.decode(frame.payload)}

    def _end_of_event(self, data: bytes, start: int) -> int:
        end = start + max(int.from_bytes(data[start : start + 4]), 16)
        return end if end <= len(data) else 0

    def _text(self, event: bytes) -> str:
        if crc32(event[:-4]) != int.from_bytes(event[-4:]):
            raise ValueError("a frame's checksum is wrong")
        headers, at, end = {}, 12, 12 + int.from_bytes(event[4:8])
        while at < end:
            name_end = at + 1 + event[at]
            kind, size = struct.unpack_from(">BH", event, name_end)
            if kind != _AWS_STRING:
                raise ValueError("a frame's header is not text")
            headers[event[at + 1 : name_end].decode()] = event[name_end + 3 : name_end + 3 + size].decode()
            at = name_end + 3 + size
        return msgspec.json.encode(_AwsEvent(headers, event[end:-4].decode())).decode()


def framing_of(content_type: str, asked_to_stream: bool) -> JsonLines | None:
    """Return a splitter for a reply of this type, or None if the reply is one JSON value."""
    if _AWS_TYPE in content_type:
        return AwsEvents()
    if "ndjson" in content_type:
        return JsonLines()
    return (
        ServerSentEvents()
        if "event-stream" in content_type or (asked_to_stream and "json" not in content_type)
        else None
    )


def chunks_of(reply: RecordedReply) -> list[bytes]:
    """Return the body of a recorded reply as a server would send it."""
    if _AWS_TYPE in reply.headers.get("content-type", ""):
        return [_aws_frame(msgspec.json.decode(event, type=_AwsEvent)) for _, event in reply.events]
    return [event.encode() for _, event in reply.events] or [reply.body.encode()]


def _aws_frame(event: _AwsEvent) -> bytes:
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", _AWS_STRING, len(value)) + value
        for name, value in ((name.encode(), value.encode()) for name, value in event.headers.items())
    )
    payload = event.payload.encode()
    prelude = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    frame = prelude + crc32(prelude).to_bytes(4) + headers + payload
    return frame + crc32(frame).to_bytes(4)
