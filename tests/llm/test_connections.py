"""A direct connection and one through a proxy are separate code, and must treat each server alike."""

import gzip
import math
import socket
import ssl
import threading
from contextlib import suppress
from time import monotonic

import pytest
import trustme

from evaltui.llm import http_request, transport
from evaltui.llm.http_response import CannotSend, ConnectionLost, DeadlinePassed, Unreachable
from tests.support.stand_in import Fault, StandIn, drip, raw, reset, stall

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.fixture(params=["direct", "proxied"])
def post(request, server, monkeypatch):
    """Posts to the server. To a client, a proxy of plain HTTP is a server that is given the whole address."""
    if request.param == "proxied":
        monkeypatch.setenv("HTTP_PROXY", server.origin)

    def post(content=b"{}", headers=(), seconds=30):
        return transport.send("POST", server.url, headers=headers, content=content, deadline=monotonic() + seconds)

    return post


def writing(data, *, close=False):
    def act(handler, request):
        handler.close_connection = close
        handler.wfile.write(data)

    return Fault(act)


@pytest.mark.parametrize(
    "answer",
    [
        writing(CHUNKED + b"2;note=1\r\nhe\r\n3\r\nllo\r\n0\r\nTrailer: x\r\n\r\n"),
        writing(b"HTTP/1.0 200 OK\r\n\r\nhello", close=True),
        writing(OK + b"Connection: close\r\nContent-Length: 5\r\n\r\nhello", close=True),
        writing(b"HTTP/1.1 100 Continue\r\n\r\n" + HELLO),
        writing(b"HTTP/1.1 102 Processing\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + HELLO),
        writing(OK + b"Set-Cookie: a=b\r\n" * 200 + b"Content-Length: 5\r\n\r\nhello"),
    ],
    ids=["chunked", "until closed", "closing", "continue", "early hints", "many headers"],
)
def test_each_framing_gives_the_whole_body(server, post, answer):
    server.answer = answer
    assert [(response.status_code, response.reason, response.text) for response in (post(), post())] == [
        (200, "OK", "hello")
    ] * 2


def test_a_response_without_a_body_keeps_the_connection(server, post):
    server.queue(writing(b"HTTP/1.1 204 No Content\r\nX-Note:  spaced \r\n\r\n"), writing(HELLO))
    empty = post()
    assert (empty.status_code, empty.content, empty.headers) == (204, b"", {"x-note": "spaced"})
    assert post().text == "hello" and server.connections == 1


def test_large_bodies_pass_both_ways(server, post):
    text = "0123456789" * 300_000
    server.answer = lambda request: raw(200, request.body["text"])
    assert post(f'{{"text": "{text}"}}'.encode()).text == text


BROKEN = {
    "nothing": writing(b"", close=True),
    "reset": reset(),
    "cut status": writing(b"HTTP/1.1 200 OK", close=True),
    "cut headers": writing(OK + b"Content-Type: text/plain\r\n", close=True),
    "cut body": writing(HELLO[:-2], close=True),
    "no last chunk": writing(CHUNKED + b"5\r\nhello\r\n", close=True),
    "cut chunk": writing(CHUNKED + b"5\r\nhel", close=True),
    "cut chunk size": writing(CHUNKED + b"003\r\nhel\r\n00", close=True),
    "chunk over its size": writing(CHUNKED + b"3\r\nhello0\r\n\r\n"),
    "bad chunk size": writing(CHUNKED + b"five\r\nhello\r\n0\r\n\r\n"),
    "not HTTP": writing(b"SSH-2.0-OpenSSH\r\n\r\n"),
    "another protocol": writing(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n"),
    "bad header": writing(OK + b"no colon here\r\nContent-Length: 5\r\n\r\nhello"),
    "bad length": writing(OK + b"Content-Length: five\r\n\r\nhello"),
    "two lengths": writing(OK + b"Content-Length: 2\r\nContent-Length: 5\r\n\r\nhello"),
    "unknown coding": writing(OK + b"Transfer-Encoding: gzip, chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n"),
    "huge length": writing(OK + b"Content-Length: 9000000000000\r\n\r\nhello", close=True),
    "cut gzip": writing(OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"hello")[:-9], close=True),
    "not gzip": writing(OK + b"Content-Encoding: gzip\r\n\r\nhello", close=True),
}


@pytest.mark.parametrize("answer", BROKEN.values(), ids=BROKEN)
def test_a_broken_response_is_never_taken_for_a_whole_one(server, post, answer):
    server.queue(answer, writing(HELLO))
    with pytest.raises(ConnectionLost):
        post()
    assert post().text == "hello"


@pytest.mark.parametrize("answer", [stall(), drip(0.005), drip(0.005, in_headers=True)], ids=["stall", "body", "head"])
def test_the_deadline_holds_however_the_bytes_come(server, post, answer):
    server.answer = answer
    with pytest.raises(DeadlinePassed):
        post(seconds=0.2)


def test_an_oversized_response_is_refused(server, post, monkeypatch):
    monkeypatch.setattr(http_request, "MAX_RESPONSE_BYTES", 2**20)
    server.answer = raw(200, "x" * 2**21)
    with pytest.raises(ConnectionLost, match="over 1 MiB"):
        post()


def test_a_connection_that_the_server_has_closed_is_replaced(server, post):
    closed = threading.Event()

    def answer_and_close(handler, request):
        handler.close_connection = True
        handler.wfile.write(HELLO)
        handler.connection.shutdown(socket.SHUT_RDWR)
        closed.set()

    server.queue(Fault(answer_and_close), writing(HELLO))
    assert post().text == "hello" and closed.wait(30)
    assert post().text == "hello" and server.connections == 2


def test_a_connection_is_not_used_again_once_the_request_has_asked_to_close_it(server, post):
    server.answer = writing(HELLO)
    assert [post(headers={"connection": "close"}).text for _ in range(3)] == ["hello"] * 3
    assert server.connections == 3


@pytest.mark.parametrize("headers", [{"x-a": "1\r\nx-b: 2"}, {"x a": "2"}, {"x-a": "é"}, {"content-length": "9"}])
def test_a_header_that_http_cannot_hold_is_not_sent(server, post, headers):
    with pytest.raises(CannotSend):
        post(headers=headers)
    assert server.requests == []


@pytest.mark.parametrize("variable", ["NO_SUCH_PROXY", "HTTP_PROXY"])
def test_a_closed_port_is_unreachable(monkeypatch, variable):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv(variable, origin := f"http://127.0.0.1:{unheard.getsockname()[1]}")
        with pytest.raises(Unreachable):
            transport.send("GET", origin, headers={}, content=None, deadline=math.inf)


def tunnel(listener, asked):
    """Serve one CONNECT request, as a proxy does for HTTPS."""

    def relay(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    with listener.accept()[0] as client:
        asked.append(client.recv(65536).decode().split()[:2])
        with socket.create_connection(("127.0.0.1", int(asked[0][1].rpartition(":")[2]))) as upstream:
            client.sendall(OK + b"\r\n")
            threading.Thread(target=relay, args=(upstream, client), daemon=True).start()
            relay(client, upstream)


def test_https_goes_through_a_proxys_tunnel(monkeypatch, tmp_path):
    authority, context, asked = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with StandIn(raw(200, "hello"), tls=context) as server, socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=tunnel, args=(listener, asked), daemon=True).start()
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{listener.getsockname()[1]}")
        sent = [transport.send("POST", server.url, headers={}, content=b"{}", deadline=monotonic() + 30) for _ in "ab"]
    assert [response.text for response in sent] == ["hello"] * 2
    assert asked == [["CONNECT", server.origin.removeprefix("https://")]]
