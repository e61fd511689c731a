"""One start of the user's program, within a time limit, with its spans kept in memory."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from failtrace.app.program import start_program
from failtrace.core.span import Batch
from failtrace.core.text import one_line
from failtrace_collector.client.spool import receiving
from failtrace_collector.otlp.decode import decode_logs, decode_spans
from failtrace_collector.otlp.ids import Rejection, drop_invalid_spans
from failtrace_instrumentation.launch import traced_environment

_GRACE_SECONDS = 5.0
_TAIL_BYTES = 2000


@dataclass(frozen=True)
class Ending:
    batch: Batch
    exit_code: int | None
    """None if the time ran out."""
    last_line: str
    """Of a quiet program's output, where a crash leaves its reason."""


class _Memory:
    """Most replays are only counted, so none is stored until it is known to be worth keeping."""

    def __init__(self) -> None:
        self.batch = Batch()

    def add_traces(self, request: ExportTraceServiceRequest) -> Rejection:
        rejection = drop_invalid_spans(request)
        self.batch.spans.extend(decode_spans(request))
        return rejection

    def add_logs(self, request: ExportLogsServiceRequest) -> Rejection:
        self.batch.logs.extend(decode_logs(request))
        return Rejection()


def execute(command: Sequence[str], plan: Path | None, seconds: float, *, quiet: bool) -> Ending:
    memory = _Memory()
    with receiving(memory) as endpoint, tempfile.TemporaryFile() as output:
        streams: dict[str, Any] = (
            {"stdin": _same_input(), "stdout": output, "stderr": output} if quiet else {}
        )
        environment = traced_environment(os.environ, endpoint, plan)
        process = start_program(command, environment, start_new_session=True, **streams)
        try:
            code = process.wait(seconds)
        except subprocess.TimeoutExpired:
            code = None
        finally:
            _end(process)
        output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL_BYTES))
        lines = output.read().decode(errors="replace").strip().splitlines()
    return Ending(memory.batch, code, one_line(lines[-1], 300) if lines else "")


def _same_input() -> int:
    """A file on standard input is read anew by every replay. A pipe or a terminal could serve only one."""
    try:
        descriptor = sys.stdin.fileno()
        if not os.isatty(descriptor):
            os.lseek(descriptor, 0, os.SEEK_SET)
            return descriptor
    except (OSError, ValueError, AttributeError):
        pass
    return subprocess.DEVNULL


def _end(process: "subprocess.Popen[bytes]") -> None:
    """With its children, since the command may be a shell script or `uv run`."""
    if process.poll() is not None:
        return
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(_GRACE_SECONDS)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
