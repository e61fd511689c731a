"""Starts a program by forking a process that has its framework loaded, which saves seconds a replay.

The program's command is a small client, which hands its arguments and its environment to the fork.
"""

import gc
import marshal
import os
import socket
import ssl
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from random import Random

import failtrace
from benchmarks.replay import programs
from benchmarks.replay.models import task_for

CLIENT = """
import _socket, marshal, posix, sys
link = _socket.socket(_socket.AF_UNIX)
link.connect(sys.argv[1])
link.sendall(marshal.dumps((sys.argv[2:], posix.environ)))
sys.exit(link.recv(1) != b"0")
"""


@contextmanager
def forking(name, model):
    """The command that runs the program, to which a task and its expected answer are added."""
    with tempfile.TemporaryDirectory() as folder:
        address = str(Path(folder, "socket"))
        with subprocess.Popen(
            [sys.executable, "-m", __name__, name, address],
            stdout=subprocess.PIPE,
            env=os.environ | model.env,
        ) as server:
            try:
                if not server.stdout.readline():
                    raise SystemExit(f"the program {name} could not be loaded")
                yield [sys.executable, "-I", "-S", "-c", CLIENT, address]
            finally:
                server.terminate()


def serve(name, address):
    programs.answer(name, task_for(name, Random(0)))  # Frameworks load much on first use.
    failtrace.instrument()
    failtrace.uninstrument()
    # Each new client would spend a third of a replay on loading certificates that plain HTTP never uses.
    ssl.SSLContext.load_verify_locations = lambda *arguments, **options: None
    gc.disable()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        print("ready", flush=True)
        while True:
            with listener.accept()[0] as link:
                if os.fork() == 0:
                    run_forked(name, link)
            os.wait()


def run_forked(name, link):
    try:
        arguments, environment = marshal.load(link.makefile("rb"))
        os.environb.clear()
        os.environb.update(environment)
        failtrace.instrument()
        try:
            programs.main(name, *arguments)
        finally:
            failtrace.uninstrument()
        link.sendall(b"0")
    finally:
        os._exit(0)


if __name__ == "__main__":
    serve(*sys.argv[1:])
