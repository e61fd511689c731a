"""An evaluation may name the reply that it judges by `gen_ai.response.id`, and carry no trace id.

Such a log record is kept under a trace id made from that id, which the judged trace offers as a join key.
"""

from collections.abc import Iterable
from hashlib import sha256

from opentelemetry.proto.logs.v1 import logs_pb2

from failtrace.core.span import LogRecord

RESPONSE_ID = "gen_ai.response.id"


def trace_id_of_reply(response_id: str) -> str:
    return sha256(f"{RESPONSE_ID} {response_id}".encode(errors="replace")).hexdigest()[:32]


def give_trace_id(record: logs_pb2.LogRecord) -> None:
    """Does nothing unless the record is an evaluation that has a response id and no trace id."""
    if not any(record.trace_id):
        fields = {field.key: field.value.string_value for field in record.attributes}
        if fields.get(RESPONSE_ID) and "gen_ai.evaluation.name" in fields:
            record.trace_id = bytes.fromhex(trace_id_of_reply(fields[RESPONSE_ID]))


def made_up_ids(logs: Iterable[LogRecord]) -> list[str]:
    """The trace ids that `give_trace_id` gave to these records."""
    named = ((record.trace_id, record.attributes.get(RESPONSE_ID)) for record in logs)
    return sorted(
        {trace_id for trace_id, reply in named if reply and trace_id == trace_id_of_reply(str(reply))}
    )
