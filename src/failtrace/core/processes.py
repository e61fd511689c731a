"""Child processes for work that may crash or that needs a core. They end when their parent does."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import wait

_SPAWN = multiprocessing.get_context("spawn")
_starting = threading.Lock()


def start_pool(workers: int) -> ProcessPoolExecutor:
    """Returns once the children are ready. Raises `OSError` or `BrokenProcessPool` if they cannot start."""
    with _safe_import_path():
        pool = ProcessPoolExecutor(workers, _SPAWN, _follow_parent)
        greetings = [pool.submit(os.getpid) for _ in range(workers)]
    for greeting in greetings:
        greeting.result()
    return pool


def survives_in_child(work: Callable[[], object]) -> bool:
    """Call `work`, which must be picklable, in a process of its own. False if that process died.

    An exception is no death: it is logged, and the work is the caller's to try again.
    """
    child = _SPAWN.Process(target=_run, args=(work,), daemon=True)
    with _safe_import_path():
        child.start()
    child.join()
    return child.exitcode == 0


@contextmanager
def _safe_import_path() -> Iterator[None]:
    """Without this, a child would import a file such as signal.py from the working directory."""
    with _starting:
        was_set = "PYTHONSAFEPATH" in os.environ
        os.environ.setdefault("PYTHONSAFEPATH", "1")
        try:
            yield
        finally:
            if not was_set:
                del os.environ["PYTHONSAFEPATH"]


def _run(work: Callable[[], object]) -> None:
    _follow_parent()
    try:
        work()
    except Exception as error:
        logging.getLogger("failtrace").warning("a child process failed: %s", error)


def _follow_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group.
    os.environ.pop("PYTHONSAFEPATH", None)  # Programs that the child starts must not inherit it.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os._exit(1)
