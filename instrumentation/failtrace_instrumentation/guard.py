"""Keeps our own faults away from the program that we trace."""

import functools
import logging
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_R = TypeVar("_R")

logger = logging.getLogger("failtrace")
_warned: set[str] = set()


def warn_once(topic: str, message: str) -> None:
    if topic not in _warned:
        _warned.add(topic)
        logger.warning("failtrace: %s", message)


def report_fault(where: str, error: Exception) -> None:
    """The tests replace this function, so that a fault fails them."""
    warn_once(
        where,
        f"{where} failed with {type(error).__name__}; the program goes on, but its trace may have a gap",
    )
    logger.debug("failtrace: the fault in %s", where, exc_info=error)


def guarded(function: Callable[_P, _R]) -> Callable[_P, _R | None]:
    """For code that only observes: a fault is reported once, and the result is None."""

    @functools.wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            report_fault(getattr(function, "__qualname__", "a hook"), error)
            return None

    return call
