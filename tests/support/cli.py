"""Runs the real command in a process of its own."""

import json
import os
import socket
import subprocess
import sys
import time


def failtrace(*arguments, env=None, stdin=None, cwd=None, python=sys.executable, expect=0):
    result = subprocess.run(
        [python, "-m", "failtrace", *map(str, arguments)],
        env={**os.environ, **(env or {})},
        input=stdin,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert expect is None or result.returncode == expect, result.stdout + result.stderr
    return result


def failtrace_json(*arguments, **options):
    return json.loads(failtrace(*arguments, "--json", **options).stdout)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def eventually(probe, patience=120):
    """The first true result of `probe`. The patience only stops a hang; it measures nothing."""
    deadline = time.monotonic() + patience
    while not (result := probe()):
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.1)
    return result
