"""A server under measurement. Its figures cover its child processes too, and come from Linux's /proc."""

import os
import re
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tests.support.collector import request

_TICKS = os.sysconf("SC_CLK_TCK")


def cpu_seconds(pid):
    return sum(sum(map(int, fields[11:15])) for fields in _family(pid).values()) / _TICKS


def memory(pid, field):
    """In bytes. The sum of each process's peak, `VmHWM`, is no less than the peak of their sum."""
    total = 0
    for member in _family(pid):
        with suppress(OSError, TypeError):
            total += int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{member}/status").read_text())[1])
    return total * 1024


def _family(pid):
    """The fields of `stat` that follow the name, for a process and its descendants."""
    everyone = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            everyone[int(path.parent.name)] = path.read_text().rpartition(")")[2].split()
    members = [pid]
    for parent in members:
        members += [child for child, fields in everyone.items() if int(fields[1]) == parent]
    return {member: everyone[member] for member in members}


class Server:
    def __init__(self, command, health_url, env=None, cwd=None):
        self._command, self._health_url = [str(word) for word in command], health_url
        self._options = {"env": {**os.environ, **(env or {})}, "cwd": cwd}

    def __enter__(self):
        self._log = tempfile.TemporaryFile("w+")
        started = time.perf_counter()
        self._process = subprocess.Popen(
            self._command, stdout=self._log, stderr=self._log, start_new_session=True, **self._options
        )
        try:
            while not self._is_healthy():
                if self._process.poll() is not None or time.perf_counter() - started > 300:
                    self._log.seek(0)
                    raise SystemExit(f"{self._command[0]} did not start:\n{self._log.read()}")
                time.sleep(0.02)
        except BaseException:
            self.__exit__()
            raise
        self.start_seconds = time.perf_counter() - started
        return self

    def __exit__(self, *exception):
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(60)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._log.close()

    def cpu_seconds(self):
        return cpu_seconds(self._process.pid)

    def memory(self, field="VmRSS"):
        return memory(self._process.pid, field)

    def idle_memory(self):
        time.sleep(2)
        return self.memory()

    def _is_healthy(self):
        try:
            return request(self._health_url).status == 200
        except OSError:
            return False
