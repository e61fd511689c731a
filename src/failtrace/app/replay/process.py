"""Starts the user's program for replays: side by side, within a time limit, and warm where that is safe."""

import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from failtrace.app.program import start_program
from failtrace.core.replay import Plan, Result
from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Batch
from failtrace.core.text import one_line
from failtrace_attributor.replay.replayer import Execution
from failtrace_collector.assembly import assemble
from failtrace_collector.otlp.decode import decode_logs, decode_spans
from failtrace_collector.otlp.ids import Rejection, drop_invalid_spans
from failtrace_collector.server.receiver import receiving
from failtrace_instrumentation.forkserver import PROFILE_VARIABLE, SOCKET_VARIABLE
from failtrace_instrumentation.launch import traced_environment

_GRACE_SECONDS = 5.0
_TAIL_BYTES = 2000
_LAUNCHERS = ("uv", "poetry", "pdm", "pipenv")


class Command:
    """The attributor's `Program`. Use it in a `with` block, at whose end no process of it is left."""

    def __init__(
        self, words: Sequence[str], seconds: float, *, jobs: int = 1, quiet: bool = True, warm: bool = True
    ) -> None:
        """Unless `quiet`, the program has our terminal, and every start is cold."""
        self.words, self.seconds, self.jobs, self.quiet = words, seconds, jobs, quiet
        self.warm = warm and quiet and sys.platform == "linux"
        self.forks = 0
        """How many starts were warm."""
        self._stack = ExitStack()
        self._idle: SimpleQueue[_Worker] = SimpleQueue()

    def __enter__(self) -> "Command":
        self.folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="failtrace-replay-")))
        self.input = _saved_input(self.folder / "input") if self.quiet else os.devnull
        self._threads = self._stack.enter_context(ThreadPoolExecutor(self.jobs))
        for number in range(self.jobs):
            self._idle.put(self._stack.enter_context(_worker(self, self.folder / str(number))))
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._stack.close()

    def execute(self, plans: Sequence[Plan | None], expected: str | None) -> list[Execution]:
        """With None for a plan, the program is traced and not replayed."""

        def start(plan: Plan | None) -> Execution:
            worker = self._idle.get()
            try:
                return worker.execute(plan, expected)
            finally:
                self._idle.put(worker)

        return list(self._threads.map(start, plans))

    def may_fork(self) -> bool:
        """Only if the command is one Python process: a script around it must run for every replay."""
        try:
            python, *arguments = json.loads((self.folder / "profile").read_text())["argv"]
        except FileNotFoundError:
            return False
        words = list(self.words)
        if Path(words[0]).name in _LAUNCHERS and words[1:2] == ["run"]:
            words = words[2:]
        name = Path(words[0]).name if words else ""
        is_script = bool(arguments) and Path(arguments[0]).name == name and arguments[1:] == words[1:]
        return self.warm and (is_script or (name == Path(python).name and arguments == words[1:]))


class _Spans:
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


class _Worker:
    """Makes one start at a time, with a receiver and a fork server of its own."""

    def __init__(self, command: Command, folder: Path, spans: _Spans, endpoint: str) -> None:
        self._command, self._spans, self._endpoint = command, spans, endpoint
        self._plan, self._output = folder / "plan.json", folder / "output"
        self._process: subprocess.Popen[bytes] | None = None
        self._link: socket.socket | None = None
        self._fork: int | None = None
        self._served: dict[str, str] = {}
        """The environment in which the fork server was started."""
        self.is_closed = False

    def execute(self, plan: Plan | None, expected: str | None) -> Execution:
        self._spans.batch = batch = Batch()
        self._output.write_bytes(b"")
        if plan:
            plan.write(self._plan)
        environment = traced_environment(os.environ, self._endpoint, self._plan if plan else None)
        try:
            code: int | None = self._start(environment)
        except (TimeoutError, subprocess.TimeoutExpired):
            code = None
            self.end()
        lines = self._output.read_bytes()[-_TAIL_BYTES:].decode(errors="replace").strip().splitlines()
        runs = assemble(batch, Mark(Outcome.UNKNOWN, expected))
        return Execution(
            Result.read(self._plan), batch, runs, code, one_line(lines[-1], 300) if lines else ""
        )

    def end(self) -> None:
        """With their children, since the command may be a shell script or `uv run`."""
        process, link, fork = self._process, self._link, self._fork
        self._process = self._link = self._fork = None
        if fork:
            _signal(fork, signal.SIGKILL)
        if process and process.poll() is None:
            _signal(process.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_SECONDS)
            _signal(process.pid, signal.SIGKILL)
            process.wait()
        if link:
            link.close()

    def _start(self, environment: dict[str, str]) -> int:
        command = self._command
        profile = {PROFILE_VARIABLE: str(command.folder / "profile")} if command.warm else {}
        if command.may_fork():
            if (code := self._start_warm(environment, profile)) is not None:
                return code
            command.warm = False
        self.end()
        return self._launch(environment | profile).wait(command.seconds)

    def _start_warm(self, environment: dict[str, str], profile: dict[str, str]) -> int | None:
        """None if the fork server has found forking unsafe."""
        if self._link is None:
            self._link, theirs = socket.socketpair()
            with theirs:
                address = {SOCKET_VARIABLE: str(theirs.fileno())}
                self._launch(environment | profile | address, pass_fds=[theirs.fileno()])
            self._served = environment
        link = self._link
        link.settimeout(self._command.seconds)
        # Only the difference is sent, since a launcher such as `uv run` adds variables of its own.
        changes = {
            name: environment.get(name)
            for name in {*environment, *self._served}
            if environment.get(name) != self._served.get(name)
        }
        request = {"environment": changes, "input": self._command.input, "output": str(self._output)}
        with suppress(ConnectionError, ValueError), link.makefile("rb") as replies:
            link.sendall(json.dumps(request).encode() + b"\n")
            self._fork = int(replies.readline())
            code = int(replies.readline() or -signal.SIGKILL)
            self._fork = None
            self._command.forks += 1
            return code
        return None

    def _launch(self, environment: dict[str, str], **options: Any) -> "subprocess.Popen[bytes]":
        if self.is_closed:
            raise CancelledError  # Ctrl-C has ended the fork server, which is no reason for a cold start.
        with open(self._command.input, "rb") as given, self._output.open("ab") as output:
            if self._command.quiet:
                options |= {"stdin": given, "stdout": output, "stderr": output, "process_group": 0}
            else:
                options |= {"start_new_session": True}
            self._process = start_program(self._command.words, environment, **options)
        return self._process


@contextmanager
def _worker(command: Command, folder: Path) -> Iterator[_Worker]:
    folder.mkdir()
    spans = _Spans()
    with receiving(spans) as endpoint:
        worker = _Worker(command, folder, spans, endpoint)
        try:
            yield worker
        finally:
            worker.is_closed = True
            worker.end()


def _saved_input(path: Path) -> str:
    """A file on standard input is read anew by every replay. A pipe or a terminal could serve only one."""
    with suppress(OSError, ValueError, AttributeError):
        if stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode):
            with path.open("wb") as copy:
                shutil.copyfileobj(sys.stdin.buffer, copy)
            return str(path)
    return os.devnull


def _signal(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
