"""Splits a streamed reply into events, as text, and turns a recorded reply back into bytes."""

import re
import struct
from binascii import crc32
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import msgspec

from evaltui.replay.exchange import RecordedReply

_AWS_TYPE = "application/vnd.amazon.eventstream"
_AWS_STRING = 7  # the type of every header that Bedrock sends
_BLANK_LINE = re.compile(r"\n\r?\n")
_DATA_LINE = re.compile(r"^data: ?(.*?)\r?$", re.MULTILINE)
DONE = {"type": "[DONE]"}  # stands for OpenAI's last event, which is not JSON


class JsonLines:
    """Ollama's framing. The others differ in where an event ends, and in how it holds its JSON."""

    separator = "\n"  # that follows an event in the text

    def texts(self, chunks: list[bytes], *, is_whole: bool) -> list[str]:
        """For each chunk, return the events that it completes. The last event of a whole reply needs no separator."""
        if all(map(bytes.endswith, chunks, repeat(self.separator.encode()))):  # as most servers send them
            return list(map(bytes.decode, chunks))
        texts, rest = [], b""
        for chunk in chunks:
            rest += chunk
            end = self._end_of_last_event(rest)
            texts.append(rest[:end].decode())
            rest = rest[end:]
        if is_whole or rest.endswith(b"\n"):  # a reader of lines may leave before the blank one
            texts[-1] += rest.decode()
        return texts

    def parse(self, text: str) -> Iterator[Any]:
        """Yield the JSON value of each event, apart from those that only keep the connection alive."""
        return (msgspec.json.decode(line) for line in text.split("\n") if line.strip())

    def _end_of_last_event(self, data: bytes) -> int:
        return data.rfind(b"\n") + 1


class ServerSentEvents(JsonLines):
    separator = "\n\n"

    def parse(self, text: str) -> Iterator[Any]:
        for event in _BLANK_LINE.split(text):
            if data := "\n".join(_DATA_LINE.findall(event)).strip():
                yield DONE if data.startswith("[DONE]") else msgspec.json.decode(data)

    def _end_of_last_event(self, data: bytes) -> int:
        return max((data.rfind(blank) + len(blank) for blank in (b"\n\n", b"\n\r\n") if blank in data), default=0)


class _AwsEvent(msgspec.Struct):
    headers: dict[str, str]
    payload: str


_decode_aws_events = msgspec.json.Decoder(_AwsEvent).decode_lines


class AwsEvents(JsonLines):
    """Bedrock's binary frames. Each is kept as a line of JSON, and parsed to the form that boto3 gives it."""

    def texts(self, chunks: list[bytes], *, is_whole: bool) -> list[str]:
        texts, rest = [], b""
        for chunk in chunks:
            rest, events = rest + chunk, []
            while (size := max(int.from_bytes(rest[:4]), 16)) <= len(rest):
                events.append(_aws_event(rest[:size]))
                rest = rest[size:]
            texts.append(msgspec.json.Encoder().encode_lines(events).decode())
        return texts

    def parse(self, text: str) -> Iterator[Any]:
        for event in _decode_aws_events(text):
            if event.headers.get(":message-type") == "event":
                yield {event.headers[":event-type"]: msgspec.json.decode(event.payload)}
            else:
                yield {"error": event.payload or event.headers}


def _aws_event(frame: bytes) -> _AwsEvent:
    if crc32(frame[:-4]) != int.from_bytes(frame[-4:]):
        raise ValueError("a frame's checksum is wrong")
    headers, at, end = {}, 12, 12 + int.from_bytes(frame[4:8])
    while at < end:
        name_end = at + 1 + frame[at]
        kind, size = struct.unpack_from(">BH", frame, name_end)
        if kind != _AWS_STRING:
            raise ValueError("a frame's header is not text")
        headers[frame[at + 1 : name_end].decode()] = frame[name_end + 3 : name_end + 3 + size].decode()
        at = name_end + 3 + size
    return _AwsEvent(headers, frame[end:-4].decode())


def framing_of(content_type: str, asked_to_stream: bool) -> JsonLines | None:
    """Return a splitter for a reply of this type, or None if the reply is one JSON value."""
    if _AWS_TYPE in content_type:
        return AwsEvents()
    if "ndjson" in content_type:
        return JsonLines()
    is_stream = "event-stream" in content_type or (asked_to_stream and "json" not in content_type)
    return ServerSentEvents() if is_stream else None


def timed_chunks(reply: RecordedReply) -> list[tuple[float, bytes]]:
    """Return the body of a recorded reply as its server sent it. The last chunk comes at the reply's end."""
    is_aws = _AWS_TYPE in reply.headers.get("content-type", "")
    chunks = [
        (at_ms, b"".join(map(_aws_frame, _decode_aws_events(text))) if is_aws else text.encode())
        for at_ms, text in reply.events or [(0.0, reply.body)]
    ]
    return [*chunks[:-1], (reply.duration_ms, chunks[-1][1])]


def _aws_frame(event: _AwsEvent) -> bytes:
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", _AWS_STRING, len(value)) + value
        for name, value in ((name.encode(), value.encode()) for name, value in event.headers.items())
    )
    payload = event.payload.encode()
    prelude = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    frame = prelude + crc32(prelude).to_bytes(4) + headers + payload
    return frame + crc32(frame).to_bytes(4)
