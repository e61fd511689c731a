"""Runs a user's program with tracing switched on, and collects its traces."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from failtrace.core.errors import FailtraceError
from failtrace_collector.client.spool import collect
from failtrace_instrumentation.launch import traced_environment


@dataclass(frozen=True)
class Traced:
    exit_code: int
    trace_ids: tuple[str, ...]


def trace_program(command: Sequence[str], location: str) -> Traced:
    """The program keeps our terminal, and its traces are in the store when this returns."""
    with collect(location) as collector:
        process = start_program(command, traced_environment(os.environ, collector.endpoint))
        with _signals_go_to(process):
            code = process.wait()
    # As a shell reports a process that a signal ended.
    return Traced(code if code >= 0 else 128 - code, tuple(collector.trace_ids))


def start_program(
    command: Sequence[str], environment: dict[str, str], **options: Any
) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(command, env=environment, **options)
    except OSError as error:
        fix = f"; try: python {command[0]}" if command[0].endswith(".py") else "; check the command after --"
        raise FailtraceError(f"cannot start {command[0]}: {error.strerror}{fix}") from None


@contextmanager
def _signals_go_to(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    """We must outlive the program to receive its last spans."""

    def relay(number: int, _frame: object) -> None:
        # A terminal has sent its Ctrl-C to the program already; a second one would cut its clean-up short.
        if number != signal.SIGINT or not _in_foreground():
            process.send_signal(number)

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    previous = {number: signal.signal(number, relay) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
