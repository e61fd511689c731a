"""The least that a durable receiver can do: parse a request, append its spans to DuckDB, commit, reply.

It checks nothing, keeps duplicates and assembles no run. usage: bare.py FILE PORT
"""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import duckdb
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Receiver(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.send_response_only(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def do_POST(self):
        request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        rows = [
            (span.trace_id, span.span_id, span.start_time_unix_nano, span.name, span.SerializeToString())
            for by_resource in request.resource_spans
            for by_scope in by_resource.scope_spans
            for span in by_scope.spans
        ]
        with self.server.database.appender("spans") as appender:
            appender.append_rows(rows)
        self.do_GET()


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[2])), Receiver)
    server.database = duckdb.connect(config={"memory_limit": "512MB"})
    server.database.execute(f"ATTACH '{sys.argv[1]}' AS store (ROW_GROUP_SIZE 2048); USE store")
    server.database.execute(
        "CREATE TABLE spans (trace_id BLOB, span_id BLOB, start_ns UBIGINT, name TEXT, body BLOB)"
    )
    server.serve_forever()
