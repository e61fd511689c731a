import gzip
import json
import shutil
from dataclasses import replace

import pytest
from google.protobuf.json_format import MessageToJson

from failtrace.core.errors import BadInput
from failtrace.core.run import GapKind
from failtrace.core.span import Batch, LogRecord
from failtrace_collector.assembly import assemble
from failtrace_collector.files import find_files, read
from failtrace_collector.otlp.encode import encode_logs, encode_spans
from tests.support.captures import capture, capture_files
from tests.support.logs import ROWS, SPANS, TRACE_ID, lines, otlp

REQUESTS = [encode_spans([span]).SerializeToString() for span in SPANS]
FORMS = {
    "json": json.dumps(otlp(SPANS), indent=2).encode(),
    "json after a blank line": b"\n" + json.dumps(otlp(SPANS)).encode(),
    "json lines": lines(otlp([span]) for span in SPANS).encode(),
    "a json array": json.dumps([otlp([span]) for span in SPANS]).encode(),
    "upper-case ids": json.dumps(otlp(SPANS)).replace(TRACE_ID, TRACE_ID.upper()).encode(),
    "base64 ids": MessageToJson(encode_spans(SPANS)).encode(),
    "protobuf": b"".join(REQUESTS),
    "protobuf with lengths": b"".join(len(request).to_bytes(4) + request for request in REQUESTS),
    "gzipped protobuf": gzip.compress(b"".join(REQUESTS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_otlp_in_each_form(form):
    loaded = read(FORMS[form])
    assert (loaded.batch.spans, loaded.runs, loaded.warnings) == (SPANS, [], [])


def test_log_records_as_protobuf():
    records = [LogRecord(TRACE_ID, SPANS[0].span_id, "gen_ai.choice", 5, {"text": "hello"})]
    assert read(encode_logs(records).SerializeToString()).batch == Batch(logs=records)


def test_a_span_with_a_bad_id_loses_no_other():
    loaded = read(otlp([SPANS[0], replace(SPANS[1], span_id="abcd")]))
    assert loaded.batch.spans == SPANS[:1]
    assert "1 of 2 spans, first 'query', have no valid ids" in loaded.warnings[0]


def test_a_bad_otlp_line_is_named():
    with pytest.raises(BadInput, match="line 2: not valid OTLP/JSON"):
        read(lines([otlp(SPANS), {"resourceSpans": 5}]).encode())


def test_log_records_beside_a_file_join_its_run(tmp_path):
    spans, logs = capture_files("openai-v2-a")
    shutil.copy(spans, tmp_path / "run.jsonl")
    without = read(tmp_path / "run.jsonl").runs
    (tmp_path / "run.logs.jsonl.gz").write_bytes(gzip.compress(logs.read_bytes()))
    assert read(tmp_path / "run.jsonl").runs == assemble(capture("openai-v2-a")) != without


def tags(**values):
    types = {str: "string", bool: "bool", int: "int64", float: "float64"}
    return [{"key": k.replace("__", "."), "type": types[type(v)], "value": v} for k, v in values.items()]


def jaeger_download():
    short_id, start = TRACE_ID.lstrip("0"), SPANS[0].start_ns // 1000
    scope = tags(otel__scope__name="orders", otel__scope__version="1")
    common = {"traceID": short_id, "processID": "p1"}
    root = {"spanID": "a" + "0a" * 7, "operationName": "GET /", "startTime": start, "duration": 5}
    root["tags"] = scope + tags(http__status=500, span__kind="server")
    child = {"spanID": "0b" * 8, "operationName": "query", "startTime": start + 1, "duration": 2}
    child["tags"] = scope + tags(
        cached=False, share=0.5, text="é", error=True, otel__status_description="locked"
    )
    child["logs"] = [{"timestamp": start + 2, "fields": tags(event="exception", exception__type="Busy")}]
    child["references"] = [
        {"refType": "FOLLOWS_FROM", "traceID": "cd" * 16, "spanID": "0c" * 8},
        {"refType": "CHILD_OF", "traceID": short_id, "spanID": root["spanID"]},
    ]
    spans = [{**common, **root}, {**common, **child}]
    return {"data": [{"traceID": short_id, "spans": spans, "processes": {"p1": {"serviceName": "shop"}}}]}


def test_a_jaeger_download_gives_the_spans_that_were_sent():
    assert read(jaeger_download()).batch.spans == SPANS
    assert read(jaeger_download()["data"][0]).batch.spans == SPANS


def test_a_damaged_jaeger_span_is_named():
    download = jaeger_download()
    del download["data"][0]["spans"][1]["startTime"]
    with pytest.raises(BadInput, match="trace 1, span 2 lacks 'startTime'"):
        read(download)


def test_a_log_becomes_one_tree_of_spans_that_survives_otlp():
    loaded = read(ROWS)
    root, *children = loaded.batch.spans
    assert [span.attributes["gen_ai.agent.name"] for span in children] == [row["agent_id"] for row in ROWS]
    assert all(span.parent_id == root.span_id for span in children)
    assert all(0 < root.start_ns <= span.start_ns < span.end_ns <= root.end_ns for span in children)
    assert read(otlp(loaded.batch.spans[::-1])).runs == loaded.runs


@pytest.mark.parametrize("lost", [0, 2])
def test_a_log_that_lost_a_span_says_so(lost):
    spans = read(ROWS).batch.spans
    del spans[lost]
    (run,) = assemble(Batch(spans))
    assert [gap.kind for gap in run.gaps] == [GapKind.INCOMPLETE]


def test_folders_are_walked_in_natural_order_without_hidden_files(tmp_path):
    for name in ("10.json", "2.json", "deep/log", ".git/config", "._2.json", "README.md", "LICENSE"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    found = find_files([tmp_path, tmp_path / "2.json"])
    assert [str(path.relative_to(tmp_path)) for path in found] == ["2.json", "10.json", "deep/log"]
