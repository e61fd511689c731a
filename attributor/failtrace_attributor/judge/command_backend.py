"""A local program as judge: it gets the prompt on stdin, and writes its reply to stdout."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from typing import IO

from failtrace.core.errors import BadInput, FailtraceError
from failtrace.core.text import one_line, well_formed
from failtrace.core.verdict import Usage
from failtrace_attributor.judge.exchange import Flaw, Prompt, Reply, estimate_tokens

_LONGEST_REPLY_BYTES = 1_000_000
_ERROR_TAIL_BYTES = 400
_SHELL_OPERATORS = {"|", "||", "&&", ";", "<", ">", ">>", "2>&1", "2>/dev/null"}


def split_command(command: str) -> list[str]:
    """The program and its arguments. Quotes work as in a shell, and so does ~ in the program's path."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise BadInput(f"--judge-command cannot be read: {str(error).lower()}") from None
    if not words:
        raise BadInput("--judge-command is empty")
    if operator := next((word for word in words if word in _SHELL_OPERATORS), None):
        raise BadInput(
            f"--judge-command runs with no shell, so {operator} has no meaning; put it in a script"
        )
    return [os.path.expanduser(words[0]), *words[1:]]


class CommandBackend:
    def __init__(self, command: str, timeout: float) -> None:
        self._words, self._timeout = split_command(command), timeout
        # Arguments may hold a key, so messages name the program alone.
        self._name = f"the judge command {self._words[0]}"
        if not shutil.which(self._words[0]):
            raise FailtraceError(f"{self._name} was not found, or is not executable; check --judge-command")

    def send(self, prompt: Prompt, max_tokens: int) -> Reply:
        # With files, a program that reads or writes in any order cannot block on a full pipe.
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stderr:
            stdin.write(well_formed(prompt.text + "\n").encode())
            stdin.seek(0)
            status, output = self._run(stdin, stderr)
            if status:
                stderr.seek(max(stderr.seek(0, os.SEEK_END) - _ERROR_TAIL_BYTES, 0))
                said = (stderr.read().strip() or output[-_ERROR_TAIL_BYTES:]).decode(errors="replace")
                raise FailtraceError(
                    f"{self._name} ended with status {status}: {one_line(said, 400) or 'it printed nothing'}"
                )
        text = output.decode(errors="replace")
        return Reply(
            text, Usage(1, prompt.tokens, estimate_tokens(text)), None if text.strip() else Flaw.EMPTY
        )

    def _run(self, stdin: IO[bytes], stderr: IO[bytes]) -> tuple[int, bytes]:
        try:
            process = subprocess.Popen(
                self._words, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr, start_new_session=True
            )
        except OSError as error:
            raise FailtraceError(f"{self._name} could not be started: {error.strerror}") from None
        deadline = time.monotonic() + self._timeout
        threading.Thread(target=_kill_when_done, args=(process, self._timeout), daemon=True).start()
        with process:
            assert process.stdout is not None
            try:
                output = process.stdout.read(_LONGEST_REPLY_BYTES + 1)
                if len(output) > _LONGEST_REPLY_BYTES:
                    raise FailtraceError(f"{self._name} wrote more than {_LONGEST_REPLY_BYTES:,} bytes")
                status = process.wait()
            finally:
                _kill_group(process)
        if status and time.monotonic() >= deadline:
            raise FailtraceError(
                f"{self._name} did not finish in {self._timeout:g} seconds; raise --judge-timeout"
            )
        return status, output


def _kill_when_done(process: subprocess.Popen[bytes], timeout: float) -> None:
    """Also after a normal exit, since a child that the program left behind would keep stdout open."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(timeout)
    _kill_group(process)


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
