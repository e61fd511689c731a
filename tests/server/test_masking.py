"""The collector's masks, on spans of other instrumentors."""

from dataclasses import replace

import pytest

from failtrace.core.masking import Masker
from failtrace.core.span import Batch, Event, Link, LogRecord, Origin
from tests.support.collector import Collector, export_over_grpc, failed_run, protobuf

KEY, EMAIL, ORDER = "sk-proj-" + "Ab3dE6gH9jK2" * 4, "ana.lopez@example.com", "order no 77-1234"
TEXT = f"Send {ORDER} to {EMAIL} with {KEY}"


def leaky_run(number):
    spans = failed_run(number, said=TEXT)
    fields = {
        "note": TEXT,
        "nested": [{"text": TEXT}],
        EMAIL: 1,
        "card": 4111111111111111,
        "db.password": "hunter22x",
    }
    spans[2] = replace(
        spans[2],
        name=TEXT,
        attributes=spans[2].attributes | fields,
        status_message=TEXT,
        events=(Event(TEXT, 1, fields),),
        links=(Link("ef" * 16, "01" * 8, fields),),
        origin=Origin({"service.name": "shop", "process.command_args": [KEY]}),
    )
    return Batch(
        spans, [LogRecord(spans[0].trace_id, spans[3].span_id, "note", 5, {"content": TEXT}, fields)]
    )


@pytest.mark.slow
def test_nothing_that_is_masked_reaches_the_database_by_either_port(db):
    env = {"FAILTRACE_MASK": "order no [0-9-]+\nnever matched"}
    with Collector(db, "--mask-personal", env=env) as collector:
        over_http = collector.send(leaky_run(1))
        export_over_grpc(collector.grpc, protobuf(leaky_run(2).spans))
        for trace_id in (over_http, f"{2:032x}"):
            stored = repr(collector.store().batch(trace_id))
            for private in (KEY, EMAIL, ORDER, "4111111111111111", "hunter22x"):
                assert private not in stored
            said = collector.await_run(trace_id).steps[3].content
            assert said.startswith("Send [secret:")
            assert Masker(personal=True).text(EMAIL) in said
