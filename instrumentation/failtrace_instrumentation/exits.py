"""Gets spans out however the process ends, and leaves the way in which it ends as it was."""

import atexit
import os
import signal
import threading
from types import FrameType

from failtrace_instrumentation import tracer as tracing
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.patching import Function
from failtrace_instrumentation.tracer import Tracer


def install(tracer: Tracer) -> None:
    @guarded
    def at_exit() -> None:
        tracer.end_open_spans("signal" if tracer.signalled else "cancel")
        tracer.exporter.flush()

    def hard_exit(original: Function, *args: object, **kwargs: object) -> None:
        """Spans still open stay missing: the process died in them."""
        try:
            tracer.exporter.flush()
        finally:
            original(*args, **kwargs)

    atexit.register(at_exit)
    tracer.patches.on_undo(lambda: atexit.unregister(at_exit))
    tracer.patches.wrap(os, "_exit", hard_exit)  # How every multiprocessing worker ends.
    tracer.patches.wrap(signal, "raise_signal", hard_exit)  # How uvicorn ends, after its last requests.
    if threading.current_thread() is threading.main_thread():
        _handle_sigterm(tracer)


def _handle_sigterm(tracer: Tracer) -> None:
    previous = signal.getsignal(signal.SIGTERM)
    if previous is not signal.SIG_DFL and not callable(previous):
        return

    def on_sigterm(number: int, frame: FrameType | None) -> None:
        tracer.signalled = True
        if callable(previous):
            # The program may carry on, so its spans stay open.
            tracer.exporter.flush()
            previous(number, frame)
        elif signal.getsignal(number) is on_sigterm:  # If not, a later handler of the program chains to ours.
            try:
                tracer.end_open_spans("signal")
                tracer.exporter.flush()
            finally:
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)

    def restore() -> None:
        in_main_thread = threading.current_thread() is threading.main_thread()
        if in_main_thread and signal.getsignal(signal.SIGTERM) is on_sigterm:
            signal.signal(signal.SIGTERM, previous)

    signal.signal(signal.SIGTERM, on_sigterm)
    tracer.patches.on_undo(restore)


def _after_fork() -> None:
    if tracer := tracing.active:
        tracer.open.clear()  # The parent ends these; here they only serve as parents.
        tracer.exporter.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
