"""`serve --forward` as a user runs it."""

import pytest

from failtrace.core.blame import BLAMED, VERDICT_SPAN
from failtrace.core.errors import BadInput
from failtrace_collector.forward.destination import Destination, parse_destinations
from tests.support.cli import eventually, failtrace, free_port
from tests.support.collector import Collector, failed_run
from tests.support.receivers import GrpcReceiver, HttpReceiver, certificate_in

pytestmark = pytest.mark.slow


def ids(spans):
    return sorted((span.trace_id, span.span_id) for span in spans)


def test_both_protocols_with_tls_and_credentials_that_are_never_written_down(tmp_path):
    tls, echoed = certificate_in(tmp_path), []

    def echo_once(export):
        if not echoed:
            echoed.append(f"{export.headers['authorization']} may not use {export.path}")
            return 403, {}, echoed[0].encode()
        return None

    with HttpReceiver(echo_once, tls) as http, GrpcReceiver(tls=tls) as grpc:
        url = http.url.replace("://", "://me:pass%2F5ecret@") + "/otlp?key=query5ecret"
        env = {
            "SSL_CERT_FILE": str(tls[0]),
            "FAILTRACE_FORWARD": f"{url},{grpc.url}",
            "FAILTRACE_FORWARD_HEADER": f"X-Team=blue,{grpc.url[8:]}/Authorization=Bearer header5ecret",
        }
        with Collector(tmp_path / "db", env=env) as collector:
            spans = failed_run(1)
            collector.send(spans)
            for receiver in (http, grpc):
                assert ids(receiver.await_spans(5)) == ids(spans)
                assert sum(BLAMED in span.attributes for span in receiver.spans()) == 1
            said = collector.get("/metrics").body.decode() + collector.log

    (over_http,), (over_grpc,) = http.taken, grpc.taken
    assert over_http.path == "/otlp/v1/traces?key=query5ecret"
    assert over_http.headers["authorization"] == "Basic bWU6cGFzcy81ZWNyZXQ="
    assert over_grpc.headers["authorization"] == "Bearer header5ecret"
    assert over_http.headers["x-team"] == over_grpc.headers["x-team"] == "blue"
    assert "HTTP 403" in said
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("db*") if path.is_file())
    assert grpc.url.encode() in stored
    for secret in ("5ecret", "bWU6cGFz"):
        assert secret not in said
        assert secret.encode() not in stored


def test_a_certificate_that_nobody_vouches_for_gets_no_span(tmp_path):
    tls = certificate_in(tmp_path)
    with (
        HttpReceiver(tls=tls) as http,
        GrpcReceiver(tls=tls) as grpc,
        Collector(tmp_path / "db", "--forward", http.url, "--forward", grpc.url) as collector,
    ):
        collector.send(failed_run(1))
        eventually(lambda: "is not trusted" in collector.log and f"{grpc.url}: UNAVAILABLE" in collector.log)
    assert http.attempts == grpc.attempts == []


def test_kill_9_during_an_outage_loses_nothing(tmp_path):
    port = free_port()
    collector = Collector(tmp_path / "db", "--forward", f"http://127.0.0.1:{port}")
    runs = [failed_run(number) for number in range(1, 31)]
    with collector:
        for spans in runs[:20]:
            collector.send(spans)
        eventually(lambda: "spans are kept" in collector.log)
        for spans in runs[20:]:
            collector.send(spans)
        collector.kill()

        with HttpReceiver(port=port) as receiver:
            collector.start()
            received = receiver.await_spans(150)
            assert collector.stop() == 0

    assert ids(receiver.spans()) == ids(span for spans in runs for span in spans)
    assert sum(BLAMED in span.attributes for span in received) == 30


def test_a_collector_that_forwards_to_itself_comes_to_rest(tmp_path):
    """Case 17, the long way round: the verdict span is really received again."""
    address = f"127.0.0.1:{free_port()}"
    with (
        HttpReceiver() as receiver,
        Collector(
            tmp_path / "db", "--http", address, "--forward", f"http://{address}", "--forward", receiver.url
        ) as collector,
        collector.store() as store,
    ):
        trace_id = collector.send(failed_run(1))
        receiver.await_spans(5)
        failtrace("attribute", trace_id, "--method", "last-agent", "--db", collector.db)
        eventually(lambda: any(span.name == VERDICT_SPAN for span in store.batch(trace_id).spans))
        eventually(lambda: not store.stats().pending_traces)
        receiver.await_spans(5, collector.send(failed_run(2)))

        assert len(store.verdicts(trace_id)) == 2
        assert ids(receiver.spans(trace_id)) == ids(store.batch(trace_id).spans)
        assert len(receiver.spans(trace_id)) == 6


def test_attribute_links_to_our_page_or_to_the_viewer_that_is_named(tmp_path):
    with Collector(tmp_path / "db") as collector:
        verdict = collector.await_verdict(collector.send(failed_run(1)))
        command = ("attribute", "last", "--db", collector.db)

        own = failtrace(*command).stdout.split()[-1]
        named = failtrace(
            *command, "--json", env={"FAILTRACE_LINK": "https://grafana.test/?t={trace_id}&s={span_id}"}
        )

        assert own == f"{collector.url}/runs/{verdict.trace_id}?step={verdict.when}"
        assert collector.get(own.removeprefix(collector.url)).status == 200
        assert f"https://grafana.test/?t={verdict.trace_id}&s={verdict.span_id}" in named.stderr
    assert "guilty span:" not in failtrace(*command).stdout


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("http://Jaeger:4318", "http://jaeger:4318/v1/traces"),
        ("http://jaeger:4318/v1/traces/", "http://jaeger:4318/v1/traces"),
        ("https://me:secret@cloud.test/otlp?key=secret", "https://cloud.test:443/otlp/v1/traces"),
        ("grpc://[::1]", "grpc://[::1]:4317"),
        ("grpcs://tempo.test/", "grpcs://tempo.test:443"),
        ("zipkin+http://old:9411", "zipkin+http://old:9411/api/v2/spans"),
        ("zipkin+https://old/api/v2/spans", "zipkin+https://old:443/api/v2/spans"),
    ],
)
def test_a_destination_has_one_name_with_no_secret(url, name):
    assert Destination.parse(url).name == name
    assert "secret" not in repr(Destination.parse(url))


@pytest.mark.parametrize(
    ("urls", "headers"),
    [
        *(([url], []) for url in ("", "jaeger:4318", "ftp://me:secret@a", "http://", "http://a:secret")),
        *(
            ([url], [])
            for url in ("grpc://a/secret", "http://me:12/secret@a", "http://a/ secret", "http://a:0")
        ),
        (["http://me:secret@a", "http://me:other@a"], []),
        *(
            (["http://a"], [header])
            for header in ("secret", "a=secret%0D%0Ab: c", "b/key=secret", "k=sécret")
        ),
    ],
)
def test_a_bad_destination_is_refused_without_repeating_it(urls, headers):
    with pytest.raises(BadInput) as refusal:
        parse_destinations(urls, headers)
    assert "secret" not in str(refusal.value)


def test_usage_errors_come_before_any_work(tmp_path):
    db = tmp_path / "db"
    assert "grpc://HOST:4317" in failtrace("serve", "--db", db, "--forward", "jaeger:4317", expect=2).stderr
    unpulled = failtrace("attribute", "last", "--db", db, "--write-back", "http://127.0.0.1:9", expect=2)
    assert "needs --from" in unpulled.stderr
    assert not db.exists()
