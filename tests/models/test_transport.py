import math
import ssl

import httpx
import pytest
import trustme

from evaltui.models import transport
from tests.support.stand_in import StandIn, raw


def post(url):
    return transport.send("POST", url, headers={}, content=b"{}", deadline=math.inf)


def test_a_connection_is_reused_and_a_cookie_is_not(server):
    server.answer = raw(200, "hello", {"set-cookie": "session=1"})
    assert [post(server.url).text for _ in range(3)] == ["hello"] * 3
    assert server.connections == 1 and "cookie" not in server.requests[-1].headers


def test_proxy_variables_are_honoured(server, monkeypatch):
    with StandIn() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.origin)
        post(server.url)
        transport.close_idle()
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        post(server.url)
    assert ([r.path for r in proxy.requests], [r.path for r in server.requests]) == ([server.url], ["/v1"])


def test_certificates_are_checked_against_ssl_cert_file(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with StandIn(tls=context) as server:
        with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            post(server.url)
        transport.close_idle()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert [post(server.url).status_code for _ in range(2)] == [200, 200]
    assert server.connections == 1


def test_an_oversized_response_is_refused(server, monkeypatch):
    monkeypatch.setattr(transport.load(), "MAX_RESPONSE_BYTES", 2**20)
    server.answer = raw(200, "x" * 2**21)
    with pytest.raises(httpx.ReadError, match="over 1 MiB"):
        post(server.url)


def test_a_user_and_password_in_the_url_are_sent(server):
    post(server.url.replace("//", "//me:pw@"))
    assert server.requests[0].headers["authorization"] == "Basic bWU6cHc="
