"""The HTTP port by itself, in this process: slow clients, and stopping."""

import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from starlette.responses import PlainTextResponse

from failtrace_collector.server import connection, http_server
from failtrace_collector.server.access import Access
from failtrace_collector.server.address import Address
from failtrace_collector.server.http_server import HttpServer
from failtrace_collector.server.limits import BodyBudget
from failtrace_collector.server.routes import get, post
from failtrace_collector.server.tls import Tls
from tests.support.collector import request
from tests.support.needs import program

HEAD = b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"


@contextmanager
def serving(handler=lambda _: PlainTextResponse("ok"), tls=None):
    server = HttpServer(Address(), Access(), BodyBudget(), tls)
    server.start([get("/", handler), post("/", lambda request, body: handler(request))])
    try:
        yield server
    finally:
        server.stop()


def opened(server, sent=b""):
    client = socket.create_connection(("127.0.0.1", server.address.port), timeout=60)
    client.sendall(sent)
    return client


@pytest.mark.parametrize("sent", [b"", b"POST / HT", HEAD + b"Content-Length: 9\r\n\r\n{"])
def test_a_silent_client_is_disconnected_but_not_one_that_waits_for_us(monkeypatch, sent):
    monkeypatch.setattr(connection, "SILENCE_SECONDS", 0.5)
    entered, released = threading.Event(), threading.Event()

    def slow(_):
        entered.set()
        released.wait(60)
        return PlainTextResponse("done")

    with serving(slow) as server, ThreadPoolExecutor() as pool:
        waiting = pool.submit(request, server.url + "/")
        assert entered.wait(60)
        with opened(server, sent) as silent:
            assert silent.recv(1) == b""
        released.set()
        assert waiting.result().body == b"done"


def test_stopping_answers_the_request_in_progress_and_takes_no_more():
    entered, released = threading.Event(), threading.Event()

    def slow(_):
        entered.set()
        released.wait(60)
        return PlainTextResponse("done")

    with serving(slow) as server, opened(server) as idle, ThreadPoolExecutor() as pool:
        waiting = pool.submit(request, server.url + "/")
        assert entered.wait(60)
        stopping = pool.submit(server.stop)
        assert idle.recv(1) == b""
        with pytest.raises(ConnectionRefusedError):
            opened(server)
        released.set()
        assert waiting.result().body == b"done"
        stopping.result()


def test_clients_that_never_finish_a_tls_handshake_keep_nobody_out(monkeypatch, tmp_path):
    monkeypatch.setattr(http_server, "_MOST_CONNECTIONS", 4)
    monkeypatch.setattr(http_server, "SILENCE_SECONDS", 600)
    pem = tmp_path / "both.pem"
    make = "req -x509 -newkey ed25519 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *make.split(), "-out", pem, "-keyout", pem], check=True)

    with serving(tls=Tls.load(pem, pem)) as server, ExitStack() as stalled:
        first, *_ = [stalled.enter_context(opened(server)) for _ in range(6)]
        assert request(server.url + "/", tls=ssl.create_default_context(cafile=pem)).body == b"ok"
        assert first.recv(1) == b""


def test_a_refusal_reaches_a_client_that_is_still_sending_and_asked_to_close():
    with serving() as server:
        headers = {"Content-Type": "text/plain", "Connection": "close"}
        assert request(server.url + "/", "POST", bytes(20 * 2**20), headers).status == 415


def test_what_is_not_http_gets_a_status_message_and_no_log(caplog):
    with serving() as server, opened(server, b"\x16\x03\x01 hello\r\n\r\n") as client:
        head, _, body = client.makefile("rb").read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 400 ")
    assert body == b'{"code": 3, "message": "Bad Request"}'
    assert caplog.text == ""
