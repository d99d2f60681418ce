import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from evaltui import Case, HttpTarget, SuiteError
from evaltui.context.call import CallContext, ItemContext, current
from evaltui.core import secrets
from evaltui.core.errors import TimedOut
from evaltui.targets.http import HttpTargetError


@pytest.fixture
def service():
    state = SimpleNamespace(status=200, type="application/json", reply='{"data": [{"text": "Hi"}], "n": null}')
    state.requests, state.open = [], threading.Event()
    state.open.set()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            state.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
            if state.status is None:
                state.open.wait()
                return
            self.send_response(state.status)
            self.send_header("content-type", state.type)
            self.send_header("content-length", str(len(state.reply.encode())))
            self.send_header("location", "/elsewhere")
            self.end_headers()
            self.wfile.write(state.reply.encode())

        do_GET = do_POST

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        state.url = f"http://127.0.0.1:{server.server_port}/chat"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        state.open.set()
        server.shutdown()


def test_the_defaults(service):
    target = HttpTarget(service.url)
    assert target("Grüß dich") == {"data": [{"text": "Hi"}], "n": None}
    [request] = service.requests
    assert json.loads(request.body) == {"input": "Grüß dich"}
    assert request.headers["content-type"] == "application/json"
    assert target.extras == frozenset()


def test_the_body_gets_only_what_it_names(service):
    async def body(text, thread_id, case):
        return {"q": text, "thread": thread_id, "plan": case.metadata["plan"]}

    target = HttpTarget(service.url, body=body, headers={"X-Team": "evals"})
    assert target.extras == {"thread_id", "case"}
    target("q", case=Case("q", metadata={"plan": "pro"}), thread_id="t", history=[])
    assert json.loads(service.requests[0].body) == {"q": "q", "thread": "t", "plan": "pro"}
    assert service.requests[0].headers["x-team"] == "evals"


def test_get_sends_a_query(service):
    HttpTarget(service.url + "?v=2", method="get", body=lambda text: {"q": text})("a&b")
    assert (service.requests[0].path, service.requests[0].body) == ("/chat?v=2&q=a%26b", b"")


@pytest.mark.parametrize("answer", ["data.0.text", "data[-1].text", lambda reply: reply["data"][0]["text"]])
def test_picking_the_answer(service, answer):
    assert HttpTarget(service.url, answer=answer)("q") == "Hi"


def test_plain_text_stays_text(service):
    service.type, service.reply = "text/plain", "42"
    assert HttpTarget(service.url)("q") == "42"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [("reply", "the reply has the keys data, n"), ("data.1", '"data" is a list of 1'), ("n", "sent null")],
)
def test_a_miss_says_what_was_there(service, answer, cause):
    with pytest.raises(HttpTargetError, match=cause):
        HttpTarget(service.url, answer=answer)("q")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"status": 503, "reply": "try later"}, "503 Service Unavailable: try later"),
        ({"status": 429}, "429"),
        ({"status": 307}, "not followed"),
        ({"status": None}, "gave no reply"),
        ({"reply": '{"data'}, "broken JSON"),
        ({"reply": ""}, "empty body"),
        ({"type": "text/event-stream"}, "streamed"),
    ],
)
def test_a_failure_is_an_error_and_is_not_sent_again(service, changes, cause):
    vars(service).update(changes)
    with pytest.raises(HttpTargetError, match=cause):
        HttpTarget(service.url)("q")
    assert len(service.requests) == 1


def test_a_service_that_is_down():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(HttpTargetError, match="gave no reply"):
            HttpTarget(f"http://127.0.0.1:{reserved.getsockname()[1]}")("q")


def test_the_items_deadline_ends_the_wait(service):
    service.status = None
    service.open.clear()
    context = CallContext(ItemContext(timeout=0.1), "target")
    context.begin("target")
    token = current.set(context)
    try:
        with pytest.raises(TimedOut):
            HttpTarget(service.url)("q")
    finally:
        current.reset(token)


def test_credentials_are_masked(service):
    service.status, service.reply = 401, "x" * 290 + " tok-HEADER-123456"
    url = service.url.replace("//", "//ada:pw-URL-123456@") + "?api_key=key-QUERY-123456"
    target = HttpTarget(url, headers={"Authorization": "Bearer tok-HEADER-123456", "Accept": "application/json"})
    assert target.label == f"POST {service.url}"
    with pytest.raises(HttpTargetError) as raised:
        target("q")
    assert "tok-" not in str(raised.value)
    assert "123456" not in secrets.redact("pw-URL-123456 key-QUERY-123456 tok-HEADER-123456")
    assert secrets.redact("application/json") == "application/json"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"url": "localhost:8000"}, "whole address"),
        ({"url": None}, "whole address"),
        ({"body": {"q": "{{input}}"}}, "function of the input"),
        ({"body": lambda text, user: text}, "'user'"),
        ({"headers": {"X-Key": None}}, "environment variable"),
        ({"headers": {"X-Key": "a\nb"}}, "line break"),
        ({"answer": 0}, "dotted path"),
        ({"method": "FETCH"}, "one of"),
    ],
)
def test_mistakes_are_found_before_any_request(options, cause):
    with pytest.raises(SuiteError, match=cause):
        HttpTarget(**{"url": "http://localhost:8000"} | options)


def test_credentials_in_the_address_are_sent(service):
    HttpTarget(service.url.replace("//", "//ada:pw@"))("q")
    assert service.requests[0].headers["authorization"] == "Basic YWRhOnB3"
