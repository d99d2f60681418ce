import socket
import sys
from datetime import UTC, datetime, timedelta
from time import time

import msgspec
import pytest

from evaltui.replay.exchange import RecordedReply
from evaltui.replay.keys import first_difference, normalise
from evaltui.replay.recording import Owner, Recording
from evaltui.replay.validity import Validity, digest_of_files, is_private, is_served_by_this_process
from evaltui.store.recordings import RecordingStore


def same(one, other):
    return normalise(one, None, time() - 10)[0] == normalise(other, None, time() - 10)[0]


CONVERSATIONS = {
    "responses": lambda id, args: {
        "input": [
            {"type": "function_call", "call_id": id, "arguments": str(args)},
            {"type": "function_call_output", "call_id": id},
        ]
    },
    "anthropic": lambda id, args: {
        "messages": [
            {"content": [{"type": "tool_use", "id": id, "input": args}]},
            {"content": [{"type": "tool_result", "tool_use_id": id}]},
        ]
    },
    "gemini": lambda id, args: {
        "contents": [{"parts": [{"functionCall": {"id": id, "args": args}}, {"functionResponse": {"id": id}}]}]
    },
    "bedrock": lambda id, args: {
        "messages": [{"content": [{"toolUse": {"toolUseId": id, "input": args}}, {"toolResult": {"toolUseId": id}}]}]
    },
}


@pytest.mark.parametrize("conversation", CONVERSATIONS.values(), ids=CONVERSATIONS)
def test_a_calls_id_does_not_matter_but_an_id_in_its_arguments_does(conversation):
    assert same(conversation("a", {"id": "A-17"}), conversation("b", {"id": "A-17"}))
    assert not same(conversation("a", {"id": "a"}), conversation("b", {"id": "b"}))


@pytest.mark.parametrize(
    "request_with",
    [
        lambda first, second: {"previous_response_id": first},
        lambda first, second: {"input": [{"type": "function_call_output", "call_id": first}]},
        lambda first, second: {"tools": [first, second]},
        lambda first, second: {"tools": [{"properties": {first: 1, second: 1}}]},
        lambda first, second: {"messages": [{"metadata": first}]},
    ],
)
def test_what_a_model_or_its_server_can_see_matters(request_with):
    assert not same(request_with("a", "b"), request_with("b", "a"))


def test_only_the_time_of_day_of_the_present_is_masked():
    def asked(moment):
        return normalise({"system": f"at {moment}."}, None, time() - 10)[0]

    now = datetime.now(UTC)
    assert asked(now.isoformat()) == f'{{"system":"at {now.date()}T<time>+00:00."}}'
    assert "<time>" in asked(datetime.now()) and "<time>" in asked(f"{now:%Y-%m-%d %H:%M}")
    for other in (now - timedelta(minutes=5), now + timedelta(minutes=5), "2024-13-45T10:00:00"):
        assert "<time>" not in asked(other)


@pytest.mark.parametrize(
    ("old", "new", "difference"),
    [
        ({"a": [1]}, {"a": [1, {"b": 2}]}, 'a[1] is new: {"b":2}'),
        ({"a": 1, "b": 2}, {"a": 1}, "b is gone: 2"),
        ({"a": 1}, {"a": True}, "a is true, and was 1"),
        ({"s": {"a": 1, "b": 1}}, {"s": {"b": 1, "a": 1}}, "s has its keys in another order"),
        ({"a": "x" * 99 + "1"}, {"a": "x" * 99 + "2"}, f'a is "…{"x" * 40}2", and was "…{"x" * 40}1"'),
    ],
)
def test_the_first_difference(old, new, difference):
    assert first_difference(old, new) == difference


def recording(key="k", body="", request=b"{}", **fields):
    reply = RecordedReply(200, {}, 1.0, body)
    return Recording(owner=Owner("p"), caller="target", key=key, request=msgspec.Raw(request), reply=reply, **fields)


@pytest.mark.parametrize("host", ["localhost:1", "127.0.0.1", "[::1]", "10.1.2.3", "ollama", "host.docker.internal"])
def test_private_hosts(host):
    assert is_private(f"http://{host}/v1") and not is_private("https://api.openai.com/v1")


@pytest.mark.parametrize(
    ("host", "hours", "validity", "serves"),
    [
        ("example.com", 23, Validity("new"), True),
        ("example.com", 25, Validity("new"), False),
        ("example.com", 25, Validity("old"), True),
        ("example.com", 25, Validity("new", resume=True), True),
        ("example.com", 1, Validity("old", local_since=time()), True),
        ("example.com", 1, Validity("old", {"case": time()}), False),
        ("example.com", 1, Validity("old", {"other": time()}), True),
        ("example.com", 1, Validity("new", {"": 0}), False),
        ("localhost", 1, Validity("new"), False),
        ("localhost", 1, Validity("old"), True),
        ("localhost", 1, Validity("new", resume=True, local_since=time()), False),
    ],
)
def test_how_long_a_recording_serves(host, hours, validity, serves):
    old = recording(server=f"http://{host}/v1", sent_at=time() - hours * 3600, session="old")
    assert (validity.objection(old, "case") is None) == serves


@pytest.mark.parametrize("platform", [sys.platform, "darwin"])
def test_a_server_of_this_process_is_found(monkeypatch, platform):
    monkeypatch.setattr(sys, "platform", platform)
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/v1"
        assert is_served_by_this_process(url)
    assert not is_served_by_this_process(url)


def test_the_digest_of_depends_on_follows_content(tmp_path):
    (tmp_path / "model").mkdir()
    digests = []
    for content in ("one", "two", "one"):
        (tmp_path / "model/.weights").write_text(content)
        digests.append(digest_of_files(str(tmp_path), ["model"]))
    assert digests[0] == digests[2] != digests[1]


def test_the_store_keeps_to_its_size_and_keeps_the_newest(tmp_path):
    store = RecordingStore(str(tmp_path), pytest.fail, max_bytes=500_000)
    for number in range(300):
        store.add(recording(str(number), "x" * 10_000))
    assert store.with_key(Owner("p"), "299") and not store.with_key(Owner("p"), "0")
    store.close()
    assert (tmp_path / ".evaltui/recordings.db").stat().st_size <= 500_000


def test_long_requests_make_way_before_any_reply_does(tmp_path):
    store = RecordingStore(str(tmp_path), pytest.fail, max_bytes=500_000)
    for number in range(100):
        store.add(recording(str(number), request=b'"%s"' % (b"x" * 20_000), number=number))
    assert all(store.with_key(Owner("p"), str(number)) for number in range(100))
    assert [bool(store.last_request(Owner("p"), "target", "", number)) for number in (0, 99)] == [False, True]
    store.close()


def test_a_late_reply_does_not_replace_one_that_was_asked_for_after_it(tmp_path):
    store = RecordingStore(str(tmp_path), pytest.fail)
    store.add(recording(body="new" * 30_000, sent_at=2.0))
    store.add(recording(body="old", sent_at=1.0))
    assert [found.reply.body[:3] for found in store.with_key(Owner("p"), "k")] == ["new"]
    store.close()
