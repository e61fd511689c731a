"""Warm starts: one process imports the program's frameworks, and each replay is a fork of it.

The fork happens in `sitecustomize`, before the program's first line, so all of the program's own code runs
anew in every replay. Each replay writes a profile of what it imported, which the next fork loads beforehand.
"""

import atexit
import gc
import importlib
import json
import os
import re
import socket
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

PROFILE_VARIABLE = "FAILTRACE_REPLAY_PROFILE"
SOCKET_VARIABLE = "FAILTRACE_REPLAY_SOCKET"

_FRAMEWORKS = re.compile(
    r"(lang(chain|graph|smith)|autogen|pydantic)(_\w+)?|failtrace_instrumentation|opentelemetry|ag2|openai"
    r"|anthropic|tiktoken|http(x|core)2?|h11|anyio|requests|fastapi|starlette|numpy|pandas"
)
"""Only these are loaded early. Any other package might do the program's work as it is imported."""
_PATCH_THE_LIBRARY = ("gevent", "eventlet")


def start() -> None:
    """In a fork server, this returns once in each fork and never in the server itself."""
    profile, descriptor = os.environ.pop(PROFILE_VARIABLE, None), os.environ.pop(SOCKET_VARIABLE, None)
    if profile is None:
        return
    if descriptor is not None:
        _serve(socket.socket(fileno=int(descriptor)), Path(profile))
    atexit.register(_write_profile, Path(profile), dict(os.environ), os.getpid())


def _serve(link: socket.socket, profile: Path) -> None:
    """For each request, sends the fork's process id and then its exit code. Ends if a fork is not safe."""
    tried: set[str] = set()
    with link, link.makefile("r") as requests:
        for line in requests:
            if not _preload(json.loads(profile.read_text()), tried):
                break
            if (child := os.fork()) == 0:
                return _become_replay(json.loads(line))
            link.sendall(b"%d\n" % child)
            link.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    os._exit(0)


def _preload(profile: dict[str, Any], tried: set[str]) -> bool:
    """False if the frameworks, loaded this early, may not be what the program's own imports would give."""
    before = set(sys.modules)
    with _variables_read() as read, warnings.catch_warnings(action="ignore"):
        for name in profile["frameworks"]:
            if name not in tried:
                tried.add(name)
                with suppress(Exception):  # Some names are aliases, which only their package can set up.
                    importlib.import_module(name)
    gc.freeze()  # Or each fork would spend its exit on collecting all that.
    shadowed = (sys.modules.keys() - before).intersection(profile["own"])
    return not (shadowed or read.intersection(profile["variables"]) or threading.active_count() > 1)


@contextmanager
def _variables_read() -> Iterator[set[str]]:
    read: set[str] = set()
    environ: Any = type(os.environ)
    look_up = environ.__getitem__

    def noting(self: Any, name: str) -> Any:
        # A copy of the whole environment reads every name, and depends on none.
        if sys._getframe(1).f_code.co_name not in ("__iter__", "copy"):
            read.add(name)
        return look_up(self, name)

    environ.__getitem__ = noting
    try:
        yield read
    finally:
        environ.__getitem__ = look_up


def _become_replay(request: dict[str, Any]) -> None:
    os.setpgid(0, 0)
    for name, value in request["environment"].items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})
    for path, flags, targets in (
        (request["input"], os.O_RDONLY, (0,)),
        (request["output"], os.O_WRONLY | os.O_APPEND, (1, 2)),
    ):
        descriptor = os.open(path, flags)
        for target in targets:
            os.dup2(descriptor, target)
        os.close(descriptor)
    if generator := sys.modules.get("numpy.random"):
        generator.seed()  # Python's own `random` does this by itself.


def _write_profile(path: Path, environment: dict[str, str], process: int) -> None:
    if os.getpid() != process or not sys.modules.keys().isdisjoint(_PATCH_THE_LIBRARY):
        return
    tops = {
        name: getattr(module, "__file__", None)
        for name, module in list(sys.modules.items())
        if "." not in name
    }
    installed = (sys.prefix, sys.base_prefix)
    own = [
        name
        for name, file in tops.items()
        if isinstance(file, str) and not (file.startswith(installed) or "site-packages" in file)
        if not name.startswith(("failtrace", "__"))  # multiprocessing gives `__main__` a second name.
    ]
    frameworks = {name for name in tops if _FRAMEWORKS.fullmatch(name)}.difference(own)
    profile = {
        "argv": sys.orig_argv,
        "frameworks": [name for name in list(sys.modules) if name.partition(".")[0] in frameworks],
        "own": own,
        "variables": [name for name, value in os.environ.items() if environment.get(name) != value],
    }
    with suppress(OSError):
        draft = path.with_name(f"{path.name}.{process}")
        draft.write_text(json.dumps(profile))
        draft.replace(path)
