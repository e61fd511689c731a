import base64
import ssl
import subprocess
import time
from pathlib import Path

import grpc
import pytest
from playwright.sync_api import expect

from failtrace.core.errors import FailtraceError
from failtrace_collector.server.access import COOKIE, SESSION_SECONDS, Access, Right
from failtrace_collector.server.address import Address
from tests.support.browser import chromium
from tests.support.cli import failtrace, failtrace_json
from tests.support.collector import JSON, Collector, export_over_grpc, failed_run, protobuf, request
from tests.support.needs import program

TOKEN, INGEST = "read-write-5ecret", "ingest-5ecret"
TOKENS = {"FAILTRACE_TOKEN": TOKEN, "FAILTRACE_INGEST_TOKEN": INGEST}
FORM = "application/x-www-form-urlencoded"


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


def list_runs(collector, headers):
    return collector.post("/api/v1/summaries", b'{"query": {}}', JSON, headers)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("guarded") / "db", env=TOKENS) as collector:
        yield collector


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "evil.example"},
        {"Host": "127.0.0.1.evil.example:4318"},
        {"Host": "evil.example", "Origin": "http://evil.example"},
        {"Origin": "https://evil.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
    ],
    ids=str,
)
def test_a_foreign_page_can_neither_read_nor_write(collector, new_run, headers):
    spans = new_run()
    replies = [
        list_runs(collector, headers),
        collector.get("/api/v1/backup", headers),
        collector.post("/v1/traces", protobuf(spans), headers=headers),
        request(f"{collector.url}/v1/traces", "OPTIONS", headers=headers),
    ]
    assert [reply.status for reply in replies] == [403] * 4
    assert not any("Access-Control-Allow-Origin" in reply.headers for reply in replies)
    with pytest.raises(LookupError):
        collector.store().resolve(spans[0].trace_id)


def test_the_collectors_own_page_and_a_link_to_it_are_let_in(collector):
    assert list_runs(collector, {"Origin": collector.url}).status == 200
    assert list_runs(collector, {"Host": "localhost:9", "Origin": "http://localhost:9"}).status == 200
    assert (
        collector.get("/healthz", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}).status
        == 200
    )


def test_a_plain_form_cannot_call_the_api(collector):
    assert collector.post("/api/v1/summaries", b'{"query": {}}', "text/plain").status == 415


def test_a_name_can_be_allowed(db):
    with Collector(db, "--allow-host", "traces.example") as collector:
        assert list_runs(collector, {"Host": "traces.example:4318"}).status == 200
        assert list_runs(collector, {"Origin": "https://traces.example"}).status == 200
        assert list_runs(collector, {"Host": "other.example"}).status == 403


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_an_address_beyond_loopback_needs_a_token_or_an_explicit_word(host):
    with pytest.raises(FailtraceError, match=r"FAILTRACE_TOKEN.*--no-auth"):
        Access().check_address(Address(host, 4318))
    Access(token=TOKEN).check_address(Address(host, 4318))
    Access(unprotected=True).check_address(Address(host, 4318))


@pytest.mark.parametrize("option", ["--http", "--grpc"])
def test_serve_refuses_such_an_address_before_it_opens_anything(db, option):
    # No machine has this address, so nothing could listen there even if the refusal failed.
    loopback = ("--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0")
    result = failtrace("serve", "--db", db, *loopback, option, "192.0.2.1:4318", expect=1)
    assert "needs a token" in result.stderr
    assert not Path(db).exists()


@pytest.mark.parametrize(
    ("token", "ingest", "api"), [(None, 401, 401), ("wrong", 401, 401), (INGEST, 200, 403), (TOKEN, 200, 200)]
)
def test_each_token_opens_what_it_should(guarded, token, ingest, api):
    for path in ("/v1/traces", "/v1/logs", "/v1/metrics"):
        assert guarded.post(path, b"", headers=bearer(token)).status == ingest
    assert list_runs(guarded, bearer(token)).status == api
    assert guarded.get("/api/v1/backup", bearer(token)).status == api
    assert guarded.get("/healthz", bearer(token)).status == 200
    if api != 200:
        assert guarded.get("/", bearer(token)).status == api
    metadata = [("authorization", f"Bearer {token}")] if token else []
    if ingest == 200:
        assert export_over_grpc(guarded.grpc, b"", metadata=metadata) == b""
    else:
        with pytest.raises(grpc.RpcError) as refusal:
            export_over_grpc(guarded.grpc, b"", metadata=metadata)
        assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_the_token_may_be_a_basic_password(guarded):
    for password, status in [(TOKEN, 200), ("é", 401)]:
        credentials = base64.b64encode(f"grafana:{password}".encode()).decode()
        assert list_runs(guarded, {"Authorization": f"Basic {credentials}"}).status == status


def test_an_ingest_token_alone_leaves_the_api_closed():
    with pytest.raises(FailtraceError, match="FAILTRACE_TOKEN"):
        Access(ingest_token=INGEST).check_right(Right.READ_WRITE, "")


def test_a_browser_signs_in_with_the_token(guarded):
    page = guarded.get('/?run="><script>', {"Accept": "text/html"})
    assert (page.status, b"<form" in page.body, b"<script>" in page.body) == (401, True, False)
    assert "Set-Cookie" not in guarded.post("/sign-in", f"token={INGEST}", FORM).headers

    reply = guarded.post("/sign-in", f"token={TOKEN}&next=//evil.example", FORM)

    cookie = reply.headers["Set-Cookie"]
    assert (reply.status, reply.headers["Location"]) == (303, "/")
    assert {"HttpOnly", "SameSite=Lax"} <= set(cookie.split("; "))
    assert TOKEN not in cookie
    session = cookie.partition(";")[0]
    assert list_runs(guarded, {"Cookie": f"other=1; {session}"}).status == 200
    assert list_runs(guarded, {"Cookie": session.replace("=", "=9")}).status == 401
    assert list_runs(guarded, {"Cookie": session, "Origin": "http://127.0.0.1:1"}).status == 403


def test_a_session_expires(monkeypatch):
    access = Access(TOKEN)
    cookie, later = f"{COOKIE}={access.new_session()}", time.time() + SESSION_SECONDS + 1
    access.check_right(Right.READ_WRITE, "", cookie)
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(FailtraceError):
        access.check_right(Right.READ_WRITE, "", cookie)


def test_commands_need_the_token_for_a_url_and_none_for_the_file(guarded):
    trace_id = guarded.send(failed_run(1), bearer(INGEST))
    guarded.await_verdict(trace_id)
    assert "FAILTRACE_TOKEN" in failtrace("list", "--db", guarded.url, expect=1).stderr
    assert failtrace_json("list", "--db", guarded.url, env=TOKENS)[0]["trace_id"] == trace_id
    assert failtrace_json("list", "--db", guarded.db)[0]["trace_id"] == trace_id


def test_files_are_private_and_hold_no_token_nor_does_the_log(guarded):
    guarded.await_verdict(guarded.send(failed_run(1), bearer(TOKEN)))
    guarded.get(f"/nowhere?token={TOKEN}", bearer(INGEST))
    files = [path for path in Path(guarded.db).parent.iterdir() if path.is_file()]
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}
    assert b"5ecret" not in b"".join(path.read_bytes() for path in files) + guarded.log.encode()


def test_both_ports_speak_tls(db, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *make.split(), "-out", certificate, "-keyout", key], check=True)

    with Collector(db, "--tls-cert", certificate, "--tls-key", key) as collector:
        trusting, headers = ssl.create_default_context(cafile=certificate), {"Content-Type": JSON}
        assert request(f"{collector.url}/v1/traces", "POST", b"{}", headers, trusting).status == 200
        credentials = grpc.ssl_channel_credentials(certificate.read_bytes())
        assert export_over_grpc(collector.grpc, protobuf(failed_run(1)), credentials=credentials) == b""
        with pytest.raises(ConnectionError):
            request(f"{collector.url.replace('https', 'http')}/healthz")
        with pytest.raises(grpc.RpcError):
            export_over_grpc(collector.grpc, b"")

        collector.await_run(failed_run(1)[0].trace_id)
        assert "SSL_CERT_FILE" in failtrace("list", "--db", collector.url, expect=1).stderr
        assert (
            len(failtrace_json("list", "--db", collector.url, env={"SSL_CERT_FILE": str(certificate)})) == 1
        )
        assert "Traceback" not in collector.log
    swapped = failtrace("serve", "--db", db, "--tls-cert", key, "--tls-key", certificate, expect=1)
    assert "PEM certificate" in swapped.stderr


def test_a_real_browser_signs_in_and_lands_where_it_was_going(guarded):
    trace_id = guarded.await_verdict(guarded.send(failed_run(1), bearer(INGEST))).trace_id
    with chromium() as browser:
        page = browser.new_page()
        page.goto(f"{guarded.url}/runs/{trace_id}")
        for token in ("wrong", TOKEN):
            page.get_by_label("FAILTRACE_TOKEN").fill(token)
            with page.expect_navigation():
                page.get_by_role("button", name="Sign in").click()
        expect(page.locator("body")).to_contain_text("The price is 450 USD.")
        assert page.evaluate("document.cookie") == ""
