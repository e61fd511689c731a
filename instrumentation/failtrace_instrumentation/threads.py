"""Lets threads inherit the run. Only our span is carried over, none of the program's own context."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from failtrace_instrumentation.patching import Function, Patches
from failtrace_instrumentation.spans import Activation, current


def install(patches: Patches) -> None:
    patches.wrap(threading.Thread, "start", _start)
    patches.wrap(ThreadPoolExecutor, "submit", _submit)


def _start(original: Function, thread: Any) -> None:
    if (span := current()) and thread.ident is None and thread.name != "failtrace-export":
        run, own = thread.run, "run" in vars(thread)

        def run_in_span() -> None:
            if own:
                thread.run = run
            else:
                del thread.run
            with span.active():
                run()

        thread.run = run_in_span
    original(thread)


def _submit(original: Function, pool: Any, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    span = current()
    if span is None:
        return original(pool, function, *args, **kwargs)

    def call_in_span() -> Any:
        with span.active():
            return function(*args, **kwargs)

    # A worker that starts now will serve other runs too, so it must not inherit this one.
    with Activation(None):
        return original(pool, call_in_span)
